description: Regenerates every measured table in data/. Needs the all extra, the data sets of data/README.md, and hours.
steps:
  - include: arena-live

  - name: metrics-systems
    study: metrics
    notebook: 21_metrics_systems.ipynb
    inputs:
      folder: $datasets/coco-karpathy
    out: $data/metrics
    outputs: [systems.csv]

  - name: metrics-people
    study: metrics
    notebook: 22_metrics_people.ipynb
    parameters:
      embedding_model: google/siglip-base-patch16-224
    inputs:
      flickr8k: $datasets/flickr8k
      thumb: $datasets/thumb
    out: $data/metrics
    outputs:
      - "{flickr8k,thumb}_{people,metrics}.csv"
