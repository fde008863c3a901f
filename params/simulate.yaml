description: Reruns the seeded simulations in data/. Needs only the base install and a few minutes.
steps:
  - name: arena-simulation
    study: arena
    notebook: 11_arena_simulation.ipynb
    parameters:
      images: [10, 30]
      studies: 2000
      seed: 0
    inputs:
      strengths: $data/arena/published.csv
    out: $data/arena
    outputs: [coverage.csv, schedules.csv]
