version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gochecksumtype
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
