version: v2
plugins:
  - local: [go, tool, -modfile=tools/proto/go.mod, protoc-gen-go]
    out: .
    opt: module=github.com/belay-run/belay
  - local: [go, tool, -modfile=tools/proto/go.mod, protoc-gen-connect-go]
    out: .
    opt: [module=github.com/belay-run/belay, package_suffix, simple]
