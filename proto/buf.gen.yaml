version: v2
# `go tool` would disregard GOFLAGS, and compile the standard library once more.
plugins:
  - local: [go, run, -modfile=tools/proto/go.mod, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/belay-run/belay
  - local: [go, run, -modfile=tools/proto/go.mod, connectrpc.com/connect/cmd/protoc-gen-connect-go]
    out: .
    opt: [module=github.com/belay-run/belay, package_suffix, simple]
