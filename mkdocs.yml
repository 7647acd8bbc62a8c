site_name: probseg
theme: readthedocs
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
nav:
  - index.md
  - Tutorials: [tutorial-brain.md, tutorial-ct.md, tutorial-skin.md]
  - Methods: [brain.md, atlas.md, texture.md, ct.md, skin.md, walker.md]
  - Use: [files.md, cohorts.md, scoring.md, napari.md, moving.md]
  - Reference: [commands.md, python.md, benchmarks.md, architecture.md]
