"""Models built from their configs with random weights, for code paths whose real weights are too large to test with."""

import string

import torch
import transformers

SHAPE = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def _parts(length):
    letters = string.ascii_lowercase + string.punctuation
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer(
        vocab={word: k for k, word in enumerate(words)}, merges=[], model_max_length=length
    )
    text = SHAPE | {"vocab_size": len(words), "max_position_embeddings": length}
    text |= {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1, "pad_token_id": len(words) - 1}
    torch.manual_seed(0)
    return tokenizer, {
        "text_config": text,
        "vision_config": SHAPE | {"image_size": 32, "patch_size": 8},
        "projection_dim": 32,
    }


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def clip(folder):
    tokenizer, config = _parts(77)
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    return saved(
        folder,
        transformers.CLIPModel(transformers.CLIPConfig(**config)),
        transformers.CLIPProcessor(pictures, tokenizer),
    )


def owl(folder):
    tokenizer, config = _parts(16)
    model = transformers.Owlv2ForObjectDetection(transformers.Owlv2Config(**config))
    pictures = transformers.Owlv2ImageProcessor(size={"height": 32, "width": 32})
    return saved(folder, model, transformers.Owlv2Processor(pictures, tokenizer))


def segmenter(folder):
    torch.manual_seed(0)
    config = transformers.Mask2FormerConfig(
        backbone_config=transformers.SwinConfig(
            embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[1, 2, 3, 4]
        ),
        **dict.fromkeys(
            ["feature_size", "mask_feature_size", "hidden_dim", "encoder_feedforward_dim", "dim_feedforward"],
            32,
        ),
        encoder_layers=1,
        decoder_layers=2,
        num_attention_heads=2,
        num_queries=4,
        id2label={0: "cup"},
    )
    pictures = transformers.Mask2FormerImageProcessor(size={"height": 64, "width": 64})
    return saved(folder, transformers.Mask2FormerForUniversalSegmentation(config), pictures)
