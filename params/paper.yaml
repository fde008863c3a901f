description: Recomputes the tables in data/ from the authors' raw data, downloaded once, and then draws them.
steps:
  - name: arena-samplebooks
    study: arena
    notebook: 10_arena_rank.ipynb
    parameters:
      control: [length]
      resamples: 1000
      seed: 42
      source: recomputed
    inputs:
      votes: $datasets/samplebooks/matchups.csv
      captions: $datasets/samplebooks/captions_for_web.json
      published: $datasets/samplebooks/final_results.csv
    out: $data/arena/samplebooks
    outputs:
      - "{ranking,bootstrap,pairs,trajectory,effects,agreement}.csv"

  - name: arena-wording
    study: arena
    notebook: 15_arena_wording.ipynb
    inputs:
      captions: $datasets/samplebooks/captions_for_web.json
    out: $data/arena
    outputs: [wording.csv]

  - include: default
