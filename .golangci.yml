version: "2"
run:
  tests: true
  timeout: 5m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - nolintlint
    - predeclared
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    lll:
      line-length: 130
      tab-width: 4
  exclusions:
    rules:
      # Examples read as users write them, and a test's helper may return an error only for a closer look.
      - path: _test\.go$
        linters: [errcheck]
        text: "Close` is not checked|refusesToOpen|^Error return value is not checked"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
