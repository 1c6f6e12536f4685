site_name: squilla_nb
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [scripts/site_pages.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, notebooks]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # it would come from Google
  icon: {logo: material/notebook-outline}
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Start:
      - Overview: README.md
      - docs/tutorial.md
      - docs/notebook.md
      - docs/front-ends.md
      - docs/windows.md
      - docs/troubleshooting.md
      - CHANGELOG.md
  - In a notebook:
      - docs/ways-of-working.md
      - docs/scratch.md
      - docs/what-it-sees.md
      - docs/objects.md
      - docs/cells.md
      - docs/agent-code.md
      - docs/running-again.md
      - docs/replay.md
      - docs/stopping.md
      - docs/many.md
      - docs/labels.md
      - docs/privacy.md
      - docs/serving.md
  - With other people:
      - docs/sharing.md
      - docs/teams.md
  - Models:
      - docs/models.md
      - docs/outside-agents.md
      - docs/small-models.md
      - docs/clouds.md
  - Tools:
      - docs/tools.md
      - docs/plugins.md
  - Example notebooks:
      - notebooks/quickstart.ipynb
      - notebooks/tutorial.ipynb
      - notebooks/build.ipynb
      - notebooks/explore.ipynb
      - notebooks/label.ipynb
      - notebooks/review.ipynb
      - notebooks/stop.ipynb
      - notebooks/tools.ipynb
      - notebooks/tour.ipynb
  - Look it up:
      - docs/reference.md
      - docs/matching.md
      - docs/record-format.md
      - docs/requests.md
      - docs/measurements.md
      - docs/tried.md
  - For contributors:
      - CONTRIBUTING.md
      - docs/architecture.md
