description: All four studies from end to end with small open models. Needs the models extra and some minutes.
steps:
  - include: arena-live

  - name: live-arena-report
    study: arena
    notebook: 16_arena_report.ipynb
    inputs:
      votes: $data/arena/live/votes.csv
      captions: $data/arena/live/captions.jsonl
      images: $data/photos
    out: $runs/live/arena
    outputs: [report.html, report.contents.json]

  - name: live-sweep
    study: scaling
    notebook: 24_scaling_sweep.ipynb
    parameters:
      rendered_images: 160
      detector_size: 128
      recipe: {epochs: 12, batch_images: 4, validate_every: 6}
      fractions: [0.1, 0.25, 0.5, 1.0]
      repeats: [2, 2, 2, 1]
    inputs:
      examples: ""
    out: $runs/live/scaling
    outputs: [runs.csv]

  - name: live-fit
    study: scaling
    notebook: 25_scaling_fit.ipynb
    parameters:
      targets: []
      note: A tiny model on rendered scenes, not the paper's Oscar on COCO.
      title: "Training-set size: a tiny sweep"
    inputs:
      runs: $runs/live/scaling/runs.csv
      captions: ""
      images: ""
    out: $runs/live/scaling
    outputs: [curve.png, sweep.contents.json]

  - name: live-bench
    study: comparebench
    notebook: 31_comparebench_run.ipynb
    out: $runs/live/comparebench
    outputs: [replies.jsonl]

  - name: live-bench-scores
    study: comparebench
    notebook: 32_comparebench_scores.ipynb
    parameters:
      title: CompareBench on a few rendered items
    inputs:
      replies: $runs/live/comparebench/replies.jsonl
      items: ""
    out: $runs/live/comparebench
    outputs: [accuracy.png, scores.contents.json]

  - name: live-judges
    study: judges
    notebook: 41_judges_run.ipynb
    inputs:
      checks: $data/judges/photo_checks.yaml
      images: $data/photos
    out: $runs/live/judges
    outputs: [plan.json, verdicts.jsonl]

  - name: live-audit
    study: judges
    notebook: 42_judges_audit.ipynb
    parameters:
      title: "Judges: DETR against SmolVLM-500M on a few model-labelled checks"
    inputs:
      verdicts: $runs/live/judges/verdicts.jsonl
      plan: $runs/live/judges/plan.json
    out: $runs/live/judges
    outputs: [gaps.png, audit.contents.json]

  - name: live-summary
    notebook: 90_summary.ipynb
    inputs:
      contents:
        - $runs/live/arena/report.contents.json
        - $runs/live/scaling/sweep.contents.json
        - $runs/live/comparebench/scores.contents.json
        - $runs/live/judges/audit.contents.json
    out: $runs/live
    outputs: [README.md]
