repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and the order of the layers
        entry: make lint
        language: system
        files: \.(py|toml)$
        pass_filenames: false
