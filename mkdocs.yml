site_name: proxim
theme: readthedocs
exclude_docs: "*.py"

nav:
  - Getting started: index.md
  - recipes.md
  - tutorial.md
  - choosing.md
  - measures.md
  - data.md
  - sets.md
  - algorithms.md
  - serving.md
  - axioms.md
  - clustering.md
  - discovering.md
  - precomputed.md
  - sparse.md
  - integrations.md
  - package-authors.md
  - platforms.md
  - guarantees.md
  - benchmarks.md
  - api.md
  - contributing.md

validation:
  anchors: warn

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
