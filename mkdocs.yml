site_name: amiss
site_description: Learn what normal looks like, then say what is amiss and why
use_directory_urls: false  # so that the site opens from a folder
theme:
  name: readthedocs
  highlightjs: false
  custom_dir: docs/theme
  static_templates: [search.html]
hooks: [docs/theme/hooks.py]
exclude_docs: |
  *.py
  /theme/
extra_css: [site.css]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            members_order: source
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
nav:
  - index.md
  - concepts.md
  - Guides: [metrics.md, business.md, causes.md, watch.md, rows.md, logs.md, text.md, signals.md, graphs.md, reports.md, scale.md]
  - Reference: [reference.md, python.md, inputs.md, files.md, monitor.md, sources.md, benchmarks.md]
  - Methods:
      - methods/calibration.md
      - methods/streams.md
      - methods/birch.md
      - methods/forecast.md
      - methods/calendars.md
      - methods/radius.md
      - methods/causes.md
      - methods/tables.md
      - methods/drift.md
      - methods/faults.md
      - methods/templates.md
      - methods/neighbors.md
      - methods/search.md
      - methods/vmf.md
      - methods/distribution.md
      - methods/auto.md
      - methods/windows.md
      - methods/sst.md
      - methods/cusum.md
      - methods/residual.md
      - methods/kpca-svm.md
      - methods/kernels.md
  - The code: [architecture.md, contributing.md]
