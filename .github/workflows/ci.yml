name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # .ci/run installs Debian's packages, as root
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5  # for the install on a newer Python
        id: newer
        with:
          python-version: "3.13"
          update-environment: false
      - run: |
          ln -s "$NEWER" /usr/local/bin/python3.13
          git config --global --add safe.directory '*'
          .ci/run
        env:
          NEWER: ${{ steps.newer.outputs.python-path }}

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: macos-latest
          - os: windows-latest
            # These tests themselves need POSIX signals, resource limits or pseudo-terminals.
            ignored: >-
              --ignore tests/logs/test_layers.py
              --ignore tests/logs/test_logs.py
              --ignore tests/monitor/test_hangups.py
              --ignore tests/monitor/test_surviving.py
              --ignore tests/storage/test_writing.py
              --ignore tests/test_dask.py
              --ignore tests/test_fuzzing.py
              --ignore tests/test_patterns.py
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install, and run the demo
        run: |
          python -m pip install .
          amiss demo
      - name: Run the tests that need no server
        # Without CI in the environment, a test is skipped if its server, browser or model is absent.
        run: |
          python -m pip install --editable ".[dev]"
          unset CI
          python -m pytest -n 2 ${{ matrix.ignored }}
        env:
          OPENBLAS_NUM_THREADS: "1"
          PYTHONUTF8: "1"  # the tests write their inputs in the default encoding
