site_name: etlpy
# Plain file names, so that the built site can be read without a server.
use_directory_urls: false
hooks: [docs/publishing.py]
watch: [README.md, CHANGELOG.md, examples]
exclude_docs: |
  /*.py
  __pycache__/
not_in_nav: /source/

theme:
  name: material
  # The theme's fonts come from another host.
  font: false
  features: [navigation.sections, navigation.footer]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Light theme}
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - examples.md
  - Coming from:
      - NumPy: numpy.md
      - numexpr: numexpr.md
      - ETL and others: porting.md
  - Using etlpy:
      - guide.md
      - evaluation.md
      - fuse.md
      - gpu.md
      - dask.md
      - inspecting.md
      - settings.md
      - limits.md
  - Operations:
      - layers.md
      - Algebra and utilities: algebra.md
      - random.md
      - Special matrices: matrices.md
      - files.md
      - API reference: api.md
  - Inside:
      - selection.md
      - libraries.md
      - performance.md
      - architecture.md
      - changelog.md
