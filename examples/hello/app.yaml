name: hello
instances: 2
dir: .
command: [go, run, main.go]
routes: [localhost]
start_timeout: 3m # the first start compiles it
