site_name: sirea-audit
site_description: Fairness audits for recommender systems, as a pytest release gate
strict: true
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Tutorial: tutorial.md
  - How-to:
      - how-to/policy-files.md
      - how-to/own-model.md
      - how-to/what-is-shown.md
      - how-to/saved-lists.md
      - how-to/providers-and-repair.md
      - how-to/logs.md
      - how-to/estimated-groups.md
      - how-to/challenge.md
      - how-to/ci.md
      - how-to/fix-a-failure.md
      - how-to/release.md
      - how-to/libraries.md
      - how-to/model-servers.md
      - how-to/language-models.md
      - how-to/sampling-and-costly-models.md
  - Explanation:
      - explanation/groups.md
      - explanation/situation-tests.md
      - explanation/intervals.md
      - explanation/slices.md
      - explanation/beta-irt.md
      - error-rates.md
      - performance.md
      - explanation/sirea.md
      - explanation/cool-kids.md
      - architecture.md
  - Reference:
      - reference/index.md
      - reference/glossary.md
      - Python API:
          - Overview: reference/api/index.md
          - reference/api/data.md
          - reference/api/models.md
          - reference/api/situation.md
          - reference/api/groups.md
          - reference/api/assertions.md
          - reference/api/fixture.md
          - reference/api/irt.md
          - reference/api/analysis.md
      - reference/commands.md
      - reference/pytest.md
      - reference/doubts.md
      - reference/files.md
      - reference/report.md
      - reference/formats.md
      - reference/privacy.md
      - reference/datasets.md
      - Changelog: changelog.md
