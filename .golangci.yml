version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error] # a table of cases should report them all
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests start programs, read files and seed generators as they please.
      - path: _test\.go$|internal/testserver/|program/program\.go$
        linters: [gosec]
      # Messages begin with the name of the field that is wrong.
      - linters: [staticcheck]
        text: ST1005

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tollgate/tollgate]
