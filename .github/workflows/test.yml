name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        python: ["3.10", "3.13"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: scripts/test -q

  # Lint, the extras, QEMU and the sanitizers.
  full:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    container:
      image: python:3.11-bookworm
      options: --security-opt seccomp=unconfined # the sanitizers turn address randomization off
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  clang:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: scripts/need clang++-19:clang-19
      - run: CXX=clang++-19 scripts/test -q
      - run: EMULATE_CLANG=clang++-19 scripts/test-emulated cortex-a53 neoverse-n1 max

  package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: scripts/check-package
