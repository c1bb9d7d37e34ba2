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
        pure:
          files: ["**/internal/{model,lifecycle,members,placement,tasks,bbs/foreign,bbs/translate}/*.go", "!$test"]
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
            - github.com/distribution/reference
            - github.com/robfig/cron/v3
            - github.com/dustin/go-humanize
            - google.golang.org/protobuf
            - github.com/belay-run/belay/internal/model
            - github.com/belay-run/belay/internal/lifecycle
            - github.com/belay-run/belay/internal/bbs/diego
            - encoding/json
            - net/url
        doctor:
          files: ["**/internal/doctor/*.go", "!$test"]
          list-mode: strict
          allow: [cmp, fmt, maps, net/netip, slices, strings, time, github.com/dustin/go-humanize, github.com/belay-run/belay/internal/model, github.com/belay-run/belay/internal/apiv1]
        only-through-the-api:
          files: ["**/internal/{cell,runner,router,cli,client,manifest,web}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/belay-run/belay/internal/api$, desc: reach the server through client}
            - {pkg: github.com/belay-run/belay/internal/control, desc: reach the server through client}
            - {pkg: github.com/belay-run/belay/internal/lifecycle, desc: reach the server through client}
            - {pkg: github.com/belay-run/belay/internal/placement, desc: reach the server through client}
            - {pkg: github.com/belay-run/belay/internal/members, desc: reach the server through client}
            - {pkg: github.com/belay-run/belay/internal/server, desc: reach the server through client}
            - {pkg: github.com/belay-run/belay/internal/sqlstore, desc: reach the server through client}
            - {pkg: github.com/belay-run/belay/internal/state, desc: reach the server through client}
        topology:
          files: ["**/internal/apps/solr/topology/*.go", "!$test"]
          list-mode: strict
          allow: [cmp, encoding/json, errors, fmt, slices, strings, github.com/belay-run/belay/internal/apps/solr$]
        compilers:
          files: ["**/internal/apps/*/*.go", "!$test"]
          list-mode: strict
          allow: [cmp, fmt, iter, maps, path$, regexp, slices, strconv, strings, sync$, time, go.yaml.in/yaml, google.golang.org/protobuf, github.com/belay-run/belay/internal/model, github.com/belay-run/belay/internal/apps/compiled]
        no-app-in-the-core:
          files: ["**/internal/{model,lifecycle,members,placement,tasks,state,control,api,cell,runner,router}/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/belay-run/belay/internal/apps, desc: the core knows no particular app}
        state:
          files: ["**/internal/state/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/tidwall/btree, google.golang.org/protobuf, github.com/belay-run/belay/internal/model, github.com/belay-run/belay/internal/bbs/diego]
        no-diego-in-the-core:
          files: ["**/internal/{model,lifecycle,members,placement,tasks,control,api,cell,runner,router,cli}/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/belay-run/belay/internal/bbs, desc: Diego's words stay in internal/bbs}
        control:
          files: ["**/internal/control/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/belay-run/belay/internal/api, desc: control knows no protocol}
            - {pkg: github.com/belay-run/belay/internal/sqlstore, desc: control knows no database}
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
    gosec:
      # belay's job is to run commands, open files and dial addresses that its users name, and its
      # counts are bounded by the limits in package model.
      excludes: [G104, G115, G204, G304, G702, G703, G704]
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
        path-except: internal/(model|lifecycle|members|placement|tasks|doctor|bbs/foreign|bbs/translate)/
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
