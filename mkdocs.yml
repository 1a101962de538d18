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
  - guide.md
  - Data:
      - data.md
      - formats.md
      - datasets.md
      - catalogue.md
      - audit.md
      - audit-method.md
      - abuse.md
  - Training and measuring:
      - training.md
      - backtest.md
      - evaluation.md
  - Using a model:
      - recommend.md
      - update.md
      - serve.md
      - export.md
      - sizing.md
  - Models:
      - auto.md
      - linear.md
      - neighbours.md
      - dcdsr.md
      - rocse.md
      - models.md
      - new-model.md
  - Research:
      - study.md
      - results.md
      - benchmarks.md
  - Reference:
      - api.md
      - architecture.md
