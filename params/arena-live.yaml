description: A small real arena on the embedded photographs. Part of the live and record profiles.
steps:
  - name: arena-caption
    study: arena
    notebook: 14_arena_collect.ipynb
    parameters:
      models:
        - hf:HuggingFaceTB/SmolVLM-256M-Instruct,name=SmolVLM-256M upright
        - hf:HuggingFaceTB/SmolVLM-256M-Instruct,name=SmolVLM-256M sideways,rotate=90
        - hf:HuggingFaceTB/SmolVLM-500M-Instruct,name=SmolVLM-500M upright
        - hf:HuggingFaceTB/SmolVLM-500M-Instruct,name=SmolVLM-500M sideways,rotate=90
      prompt: Describe this photograph in one sentence.
      judge: ""
      options: {max_tokens: 48, tiling: false, hourly_rate: 0.10}
    inputs:
      images: $data/photos
    out: $data/arena/live
    outputs: [captions.jsonl]

  - name: arena-judge
    study: arena
    notebook: 14_arena_collect.ipynb
    parameters:
      judge: hf:HuggingFaceTB/SmolVLM-500M-Instruct
      options: {max_tokens: 8, tiling: false}
    inputs:
      captions: $data/arena/live/captions.jsonl
      images: $data/photos
    out: $data/arena/live
    outputs: [votes.csv]
