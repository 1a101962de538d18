site_name: winnowrec
site_description: Recommendations from noisy interactions and friendships, and an audit of the noise.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  links:
    anchors: warn

markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/train.md
      - how-to/lists.md
      - how-to/catalogue.md
      - how-to/users.md
      - how-to/update.md
      - how-to/release.md
      - how-to/serve.md
      - how-to/events.md
      - how-to/export.md
      - how-to/backtest.md
      - how-to/audit.md
      - how-to/scale.md
  - Reference:
      - reference/data.md
      - reference/formats.md
      - reference/metrics.md
      - reference/auto.md
      - reference/scoring.md
      - reference/detection.md
      - reference/measurements.md
      - reference/api.md
      - reference/architecture.md
  - Research:
      - research/models.md
      - research/dcdsr.md
      - research/rocse.md
      - research/results.md
      - research/datasets.md
      - research/study.md
      - research/new-model.md
