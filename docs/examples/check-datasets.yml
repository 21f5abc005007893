# Copy to .github/workflows/ and set the three values under env.
name: Check datasets

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  OFFLENS_SOURCE: ./vendor/offlens # A copy or submodule of offlens, or git+URL@COMMIT.
  DATASETS: data/*.parquet
  BASELINE: data/baseline.json

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          submodules: true
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install offlens
        run: pip install "$OFFLENS_SOURCE" # Builds the core with the runner's Rust.
      - name: Compare the measures with the baseline
        shell: bash # Named, so that a failure before the pipe fails the step.
        run: |
          # shellcheck disable=SC2086 # The shell is meant to expand DATASETS.
          offlens check $DATASETS --baseline "$BASELINE" --markdown | tee -a "$GITHUB_STEP_SUMMARY"
