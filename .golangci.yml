version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets:
      # Unchecked Close, Flush, Remove and printing to the standard streams.
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
