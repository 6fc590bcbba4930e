- id: symbayes-check
  name: symbayes check
  description: Find wrong steps in the mathematics of posts, papers and notebooks
  entry: symbayes check
  language: python
  language_version: python3.15
  files: (?i)\.(md|markdown|mdx|qmd|rmd|myst|ipynb|txt|html?|tex|ltx|rnw|rtex|rst)$
  exclude: (?i)(^|/)(([^/]*(requirements|constraints)[^/]*|requirements/[^/]+|CMakeLists|robots)\.txt)$
  require_serial: true
