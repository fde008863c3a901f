"""Models built from their configs with random weights, for code paths whose real weights are too large to test with."""

import string

import torch
import transformers

SHAPE = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SWIN = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4}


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
        backbone_config=transformers.SwinConfig(**SWIN, out_indices=[1, 2, 3, 4]),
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


def _bert():
    torch.manual_seed(0)
    return transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")


def grounding_dino(folder):
    tokenizer = _bert()
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(**SWIN, out_indices=[2, 3, 4]),
        text_config=transformers.BertConfig(**SHAPE),
        **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 64),
        encoder_layers=1,
        decoder_layers=2,
        num_queries=5,
    )
    pictures = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})
    model = transformers.GroundingDinoForObjectDetection(config)
    return saved(folder, model, transformers.GroundingDinoProcessor(pictures, tokenizer))


def oneformer(folder):
    tokenizer, _ = _parts(77)
    widths = ["conv_dim", "mask_dim", "hidden_dim", "encoder_feedforward_dim", "dim_feedforward"]
    config = transformers.OneFormerConfig(
        backbone_config=transformers.SwinConfig(**SWIN, out_indices=[1, 2, 3, 4]),
        **dict.fromkeys(widths, 32),
        encoder_layers=1,
        decoder_layers=2,
        num_attention_heads=2,
        num_queries=4,
        id2label={0: "cup"},
    )
    pictures = transformers.OneFormerImageProcessor(size={"shortest_edge": 64, "longest_edge": 128})
    model = transformers.OneFormerForUniversalSegmentation(config)
    return saved(folder, model, transformers.OneFormerProcessor(pictures, tokenizer))


def eomt(folder):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "num_blocks": 1}
    config = transformers.EomtConfig(**shape, image_size=64, patch_size=8, num_queries=4, id2label={0: "cup"})
    pictures = transformers.EomtImageProcessor(size={"shortest_edge": 64, "longest_edge": 64}, do_pad=True)
    return saved(folder, transformers.EomtForUniversalSegmentation(config), pictures)


def captioner(folder, kind):
    """A model without a chat template, whose text depends on the image."""
    tokenizer = _bert()
    text = SHAPE | {"vocab_size": len(tokenizer), "max_position_embeddings": 24, "initializer_range": 0.5}
    ends = {"bos_token_id": 101, "eos_token_id": 102, "pad_token_id": 0}
    vision = SHAPE | {"image_size": 32, "patch_size": 8, "initializer_range": 0.5}
    pictures = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    if kind == "blip":
        config = transformers.BlipConfig(text_config=text | {"bos_token_id": 101}, vision_config=vision)
        config.initializer_range = 0.5
        parts = (
            transformers.BlipForConditionalGeneration(config),
            transformers.BlipProcessor(pictures, tokenizer),
        )
    elif kind == "blip-2":
        processor = transformers.Blip2Processor(pictures, tokenizer, num_query_tokens=2)
        opt = {"model_type": "opt", "vocab_size": len(tokenizer), "ffn_dim": 32, "init_std": 0.5}
        config = transformers.Blip2Config(
            vision_config=vision,
            qformer_config=SHAPE | {"initializer_range": 0.5},
            text_config=text | ends | opt,
            num_query_tokens=2,
            image_token_index=len(tokenizer) - 1,
            initializer_range=0.5,
        )
        parts = transformers.Blip2ForConditionalGeneration(config), processor
    elif kind == "paligemma":
        pictures.image_seq_length, tokenizer.bos_token, tokenizer.eos_token = 16, "[CLS]", "[SEP]"
        processor = transformers.PaliGemmaProcessor(pictures, tokenizer)
        config = transformers.PaliGemmaConfig(
            vision_config=vision,
            text_config=text | {"vocab_size": len(tokenizer), "head_dim": 16, "num_key_value_heads": 1},
            image_token_index=processor.image_token_id,
            projection_dim=32,
        )
        parts = transformers.PaliGemmaForConditionalGeneration(config), processor
    elif kind == "git":
        config = transformers.GitConfig(vision_config=vision, **text, **ends)
        parts = transformers.GitForCausalLM(config), transformers.GitProcessor(pictures, tokenizer)
    else:
        config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
            transformers.ViTConfig(**vision),
            transformers.GPT2Config(**text, **ends),
            decoder_start_token_id=101,
            **ends,
        )
        parts = transformers.VisionEncoderDecoderModel(config), pictures, tokenizer
    return saved(folder, *parts)


def gemma(folder):
    """Gemma 3, with activations beyond float16's range, as the real one has."""
    torch.manual_seed(0)
    images = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image>"}
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        "google-bert/bert-base-uncased", extra_special_tokens=images
    )
    config = transformers.Gemma3Config(
        text_config=SHAPE | {"vocab_size": len(tokenizer), "head_dim": 16, "num_key_value_heads": 1},
        vision_config=SHAPE | {"image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
    )
    model = transformers.Gemma3ForConditionalGeneration(config)
    model.model.language_model.layers[0].post_feedforward_layernorm.weight.data.fill_(60_000)
    processor = transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32}),
        tokenizer,
        chat_template="<start_of_image>{{ messages[0]['content'][1]['text'] }}",
        image_seq_length=4,
    )
    return saved(folder, model, processor)


def panoptic_detr(folder):
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[1, 2, 3, 4]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=128,
        encoder_layers=1,
        decoder_layers=1,
        num_queries=1,
        id2label={0: "cup"},
    )
    model = transformers.DetrForSegmentation(config)
    model.detr.class_labels_classifier.bias.data[0] = model.mask_head.output_conv.bias.data[0] = 100
    return saved(folder, model, transformers.DetrImageProcessor(size={"height": 64, "width": 64}))
