description: Redraws every figure and table from the results in data/. Needs only the base install.
steps:
  - name: arena-figures
    study: arena
    notebook: 12_arena_figures.ipynb
    inputs:
      tables: $data/arena/samplebooks
    out: $figures/arena
    outputs:
      - "{ranking,win_probability,trajectory}.{png,pdf}"
      - "{ranking,bootstrap,pairs,effects}.{csv,md,tex}"
      - ranking.contents.json

  - name: arena-published
    study: arena
    notebook: 13_arena_published.ipynb
    inputs:
      published: $data/arena/published.csv
      tables: $data/arena/samplebooks
      coverage: $data/arena/coverage.csv
      schedules: $data/arena/schedules.csv
      wording: $data/arena/wording.csv
    out: $figures/arena
    outputs:
      - "{coverage,schedules,wording}.{png,pdf,csv,md,tex}"
      - published.contents.json

  - name: arena-report
    study: arena
    notebook: 16_arena_report.ipynb
    parameters:
      note: Costs assume a machine at $0.10 an hour, and include loading each model.
    inputs:
      votes: $data/arena/live/votes.csv
      captions: $data/arena/live/captions.jsonl
      images: $data/photos
    out: $figures/arena
    outputs:
      - report.html
      - report_ranking.{png,pdf,csv,md,tex}
      - report.contents.json

  - name: scaling-published
    study: scaling
    notebook: 20_scaling_published.ipynb
    inputs:
      correlation: $data/scaling/published_correlation.csv
    out: $figures/scaling
    outputs:
      - published_correlation.{png,pdf}
      - published.contents.json

  - name: scaling-fit
    study: scaling
    notebook: 25_scaling_fit.ipynb
    inputs:
      runs: $data/scaling/runs.csv
      captions: $data/scaling/examples.csv
      images: $data/photos
    out: $figures/scaling
    outputs:
      - "{curve,boxes,time,correlation,examples}.{png,pdf}"
      - "{sizes,holdout,targets,examples}.{csv,md,tex}"
      - sweep.contents.json

  - name: metrics-figures
    study: metrics
    notebook: 23_metrics_figures.ipynb
    inputs:
      tables: $data/metrics
    out: $figures/metrics
    outputs:
      - systems_{short,all}.{png,pdf}
      - "{flickr8k,thumb}_{people,metrics}.{png,pdf}"
      - "{systems,flickr8k_people,thumb_people}.{csv,md,tex}"
      - metrics.contents.json

  - name: comparebench-published
    study: comparebench
    notebook: 30_comparebench_published.ipynb
    inputs:
      published: $data/comparebench/published.csv
    out: $figures/comparebench
    outputs:
      - published_{overall,size}.{png,pdf}
      - published_accuracy.{csv,md,tex}
      - published.contents.json

  - name: comparebench-scores
    study: comparebench
    notebook: 32_comparebench_scores.ipynb
    inputs:
      replies: $data/comparebench/replies.jsonl
      items: $data/comparebench/failed
    out: $figures/comparebench
    outputs:
      - "{accuracy,rings,size,failures}.{png,pdf}"
      - "{table,accuracy,pairs,letters,counting,by_category,by_image_type,by_count}.{csv,md,tex}"
      - scores.contents.json

  - name: judges-published
    study: judges
    notebook: 40_judges_published.ipynb
    inputs:
      labels: $data/judges/published_labels.csv
      tests: $data/judges/published_tests.csv
    out: $figures/judges
    outputs:
      - six_tests.{png,pdf}
      - "{tallies,six_tests}.{csv,md,tex}"
      - published.contents.json

  - name: judges-audit
    study: judges
    notebook: 42_judges_audit.ipynb
    inputs:
      verdicts: $data/judges/verdicts.jsonl
      plan: $data/judges/plan.json
    out: $figures/judges
    outputs:
      - gaps.{png,pdf}
      - "{tests,judges,switch}.{csv,md,tex}"
      - disagreements.html
      - audit.contents.json

  - name: summary
    notebook: 90_summary.ipynb
    inputs:
      contents:
        - $figures/arena/ranking.contents.json
        - $figures/arena/published.contents.json
        - $figures/arena/report.contents.json
        - $figures/scaling/published.contents.json
        - $figures/scaling/sweep.contents.json
        - $figures/metrics/metrics.contents.json
        - $figures/comparebench/published.contents.json
        - $figures/comparebench/scores.contents.json
        - $figures/judges/published.contents.json
        - $figures/judges/audit.contents.json
    out: $figures
    outputs: [README.md]
