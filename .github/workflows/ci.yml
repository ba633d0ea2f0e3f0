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
