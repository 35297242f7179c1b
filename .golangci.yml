version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, unconvert]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/siltdb/silt]
run:
  allow-serial-runners: true
