version: "2"
run:
  build-tags: [interop]
linters:
  enable:
    - copyloopvar
    - errorlint
    - forbidigo
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - pattern: ^time\.(After|AfterFunc|NewTimer)$
          msg: use the timers in internal/async, which are safe under synctest and -race
    nolintlint:
      require-explanation: true
      require-specific: true
    gosec:
      excludes:
        - G104 # errcheck does this.
        - G404 # math/rand is for jitter and seeded tests.
        - G304 # Reading the files that users name is the job.
        - G703 # The same.
    revive:
      rules:
        - name: context-as-argument
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: exported
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: ^internal/async/timer\.go|^cmd/|_test\.go
        linters: [forbidigo]
      - path: _test\.go
        text: "G101:" # The tests' passwords are made up.
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/releasemeta/releasemeta]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
