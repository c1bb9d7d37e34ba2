//go:build ruleguard

package bbs

// The linter compiles tools/style in this module too, so go.mod must keep this.
import _ "github.com/quasilyte/go-ruleguard/dsl"
