# `mkdocs build --strict` writes the site to site/. Neither the build nor the site uses the network.
site_name: jaxrl_sel
site_description: Seed sweeps for average-reward reinforcement learning, in JAX
use_directory_urls: false  # so that links also work without a server
exclude_docs: /hooks/

nav:
  - Home: index.md
  - Guide:
      - concepts.md
      - api.md
      - agents.md
      - catalogue.md
      - worlds.md
      - comparing.md
      - experiments.md
      - scaling.md
      - leaping.md
      - extending.md
      - inside.md
  - Algorithms:
      - equivalence.md
      - representations.md
      - selection.md
  - Details:
      - performance.md
      - limits.md
      - results-format.md
      - architecture.md
  - Reference:
      - Overview: reference.md  # hooks/reference.py adds a page for each public module

not_in_nav: /repository/  # the pages that hooks/repository_links.py adds

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # web fonts would need the network
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]

extra_css: [site.css]

hooks:
  - docs/hooks/formulas.py
  - docs/hooks/reference.py
  - docs/hooks/repository_links.py

markdown_extensions:
  - tables
  - pymdownx.arithmatex:
      generic: true
      inline_syntax: [dollar]
      block_syntax: [dollar]
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks/docstrings.py]
            docstring_options:
              returns_multiple_items: false
              warn_missing_types: false
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            line_length: 80
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true
