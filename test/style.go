//go:build ruleguard

package test

// The linter compiles tools/style in this module too, so go.mod must keep this.
import _ "github.com/quasilyte/go-ruleguard/dsl"
