description: >-
  The sweep of Železný and Hrúz with their own settings: BERT-base, 30 epochs, validation every 5, and CLIP ViT-B/32.
  Needs a GPU for days, and in VLMCAP_DATASETS, coco/ with Karpathy's dataset_coco.json and the 2014 images.
  The detector is DETR, where the paper's was Faster R-CNN. This profile is checked, but has not been run.
steps:
  - name: coco-sweep
    study: scaling
    notebook: 24_scaling_sweep.ipynb
    parameters:
      name: coco
      detector_size: 800
      preset: base
      fractions: [0.01, 0.1, 0.25, 0.5, 1.0]
      repeats: [10, 10, 10, 5, 1]
      test_images: 5000
      metrics: [bleu, meteor, rouge_l, cider, spice_lite, clip_cosine]
      embedding_model: openai/clip-vit-base-patch32
    inputs:
      dataset: $datasets/coco/dataset_coco.json
      examples: $data/photos
    out: $runs/coco
    outputs: [runs.csv, examples.csv]

  - name: coco-fit
    study: scaling
    notebook: 25_scaling_fit.ipynb
    parameters:
      targets: [0.9, 1.0]
      note: Oscar on COCO, with DETR's regions.
      title: "Training-set size: Oscar on COCO"
    inputs:
      runs: $runs/coco/runs.csv
      captions: $runs/coco/examples.csv
      images: $data/photos
    out: $runs/coco/figures
    outputs: ["{curve,boxes,time,correlation,examples}.png"]
