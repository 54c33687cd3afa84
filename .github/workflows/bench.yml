name: bench
on:
  pull_request:
  workflow_dispatch:
    inputs:
      base:
        description: The commit to compare with
        default: HEAD^
      graviton:
        description: Run on the self-hosted Graviton
        type: boolean
permissions:
  contents: read

jobs:
  compare:
    runs-on: ${{ inputs.graviton && fromJSON('["self-hosted", "linux", "ARM64", "graviton"]') || 'ubuntu-24.04-arm' }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: scripts/bench-against "$BASE" | tee comparison.txt
        shell: bash
        env:
          BASE: ${{ inputs.base || github.event.pull_request.base.sha }}
      - uses: actions/upload-artifact@v4
        with:
          name: benchmarks
          path: |
            build/benchmarks
            comparison.txt
