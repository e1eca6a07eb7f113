site_name: discover
site_description: Measurements in, the shortest law out.
site_dir: build/site
strict: true
use_directory_urls: false  # the site also opens from a folder
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [images/site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            docstring_section_style: list
            members_order: source
            filters: ["!^_"]
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature: false
            show_source: false
nav:
  - Start: index.md
  - Guides:
      - A physics lab: guides/lab.md
      - Control: guides/control.md
      - Kinetics and pharmacology: guides/kinetics.md
      - A table: guides/table.md
      - A field: guides/field.md
      - An agent: guides/agent.md
      - Beside PySINDy and PySR: guides/comparison.md
  - Using it:
      - Commands and JSON: commands.md
      - Python API: api.md
      - Data files: files.md
      - Known physics: physics.md
      - Trust and alarms: alarms.md
      - The audit: audit.md
      - Reports and exports: report.md
      - Experiments: experiments.md
      - Symmetries, parts and protocols: analysis.md
  - What it can find:
      - The grammar: grammar.md
      - The apparatus: apparatus.md
      - Tables: tables.md
      - Fields: fields.md
      - Charts, populations and couplings: lifts.md
      - Images, symbols, controls and outcomes: layouts.md
      - Worlds: worlds.md
  - Inside:
      - Scoring: scoring.md
      - Search: search.md
      - Plug-ins: plugins.md
      - Workers and clusters: cluster.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
