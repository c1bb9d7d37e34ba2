kind: StatefulApp
name: counter
instances: 3
dir: .
command: [go, run, main.go]
routes: [counter.localhost]
expose_members: counter.localhost # counter-0.counter.localhost is member 0 alone
start_timeout: 3m # the first start compiles it
files:
  greeting: {content: Hello, on_change: reload} # change it and apply again: nothing restarts
hooks:
  reload:
    command: kill -HUP "$(cat "$BELAY_VOLUME/pid")"
