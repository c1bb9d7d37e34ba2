version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
    - gocognit
    - gocritic
    - gosec
    - intrange
    - lll
    - modernize
    - nilerr
    - nolintlint
    - predeclared
    - revive
    - rowserrcheck
    - sloglint
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    depguard:
      rules:
        # Pure code takes state, time and IDs as arguments, and returns changes as data.
        core:
          files: ["**/internal/core/**", "!$test"]
          list-mode: strict
          allow:
            - cmp
            - crypto/sha256
            - encoding/hex
            - errors
            - fmt
            - hash/fnv
            - iter
            - maps
            - math$
            - net/netip
            - path$
            - regexp
            - slices
            - strconv
            - strings
            - time
            - unicode
            - golang.org/x/net/idna
            - github.com/agnivade/levenshtein
            - github.com/distribution/reference
            - github.com/dustin/go-humanize
            - github.com/robfig/cron/v3
            - google.golang.org/protobuf
            - github.com/belay-run/belay/internal/core
        # The rules that belong to one part, and so are not in core, have no I/O either.
        other-rules:
          files:
            - "**/internal/diego/{external,translate}/*.go"
            - "**/internal/cli/doctor/*.go"
            - "**/internal/kinds/**"
            - "!**/internal/kinds/{membercmd,*/node}/*.go"
            - "!$test"
          list-mode: lax
          allow: [net/netip, net/url]
          deny:
            - {pkg: context, desc: a rule does no I/O}
            - {pkg: crypto/rand, desc: a rule takes IDs as arguments}
            - {pkg: log, desc: a rule does no I/O}
            - {pkg: math/rand, desc: a rule takes IDs as arguments}
            - {pkg: net, desc: a rule does no I/O}
            - {pkg: os, desc: a rule does no I/O}
            - {pkg: syscall, desc: a rule does no I/O}
            - {pkg: github.com/belay-run/belay/internal/client, desc: a rule does no I/O}
            - {pkg: github.com/belay-run/belay/internal/server, desc: a rule does no I/O}
        only-through-the-api:
          files: ["**/internal/{cell,router,cli,client,manifest,kinds}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/belay-run/belay/internal/core/model
            - github.com/belay-run/belay/internal/core/phrase
            - github.com/belay-run/belay/internal/server/backup
          deny:
            - {pkg: github.com/belay-run/belay/internal/core, desc: the server runs the rules; reach it through client}
            - {pkg: github.com/belay-run/belay/internal/server, desc: reach the server through client}
        no-kinds:
          files: ["**/internal/{core,server,cell,router,artifact}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/belay-run/belay/internal/manifest$, desc: it imports the kinds}
            - {pkg: github.com/belay-run/belay/internal/kinds, desc: the command line compiles a kind to a StatefulApp}
        no-diego:
          files: ["**/internal/{core,cell,router,cli}/**", "**/internal/server/*/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/belay-run/belay/internal/diego, desc: Diego's types stay in internal/diego}
        state:
          files: ["**/internal/server/state/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/tidwall/btree
            - google.golang.org/protobuf
            - github.com/belay-run/belay/internal/core/model
            - github.com/belay-run/belay/internal/platform/wait
            - github.com/belay-run/belay/internal/server/state/sorted
        control:
          files:
            - "**/internal/server/{control,commands,apps,endpoints,machines,operations,orphans,secrets,lookup}/*.go"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/belay-run/belay/internal/apiv1$, desc: control knows no protocol}
            - {pkg: github.com/belay-run/belay/internal/server/api, desc: control knows no protocol}
            - {pkg: github.com/belay-run/belay/internal/server/sqlstore, desc: control knows no database}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
      ignore-constants: _UNSPECIFIED$
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.Sleep$
          msg: wait for a condition, not for a time
        - pattern: ^(time\.(Now|Since|Until|After|AfterFunc|Tick|NewTimer|NewTicker)|timestamppb\.Now)$
          msg: a pure package takes the time as an argument
    gocognit:
      min-complexity: 30
    gocritic:
      enabled-checks: [ruleguard]
      settings:
        ruleguard:
          rules: ${config-path}/tools/style/rules.go
          failOn: all
    gosec:
      # belay's job is to run commands, open files and dial addresses that its users name, and its
      # counts are bounded by the limits in package model.
      excludes: [G104, G115, G204, G304, G702, G703, G704]
    lll:
      line-length: 120
      tab-width: 4
    modernize:
      # It objects to += in loops of a few turns too.
      disable: [stringsbuilder]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        text: a pure package takes
        path-except: internal/(core|cli/doctor|diego/external|diego/translate)/
      - linters: [gosec]
        path: (_test\.go$|^test/|^bench/)
      # Under testing/synctest a sleep moves the simulated clock.
      - linters: [forbidigo]
        text: time\.Sleep
        path: (_test\.go$|^test/)

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/belay-run/belay]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
