package bbs

import (
	"context"
	"flag"

	"github.com/belay-run/belay/bench/rig"
)

// Part adds its flags, and returns what runs it.
func Part(*flag.FlagSet) func(context.Context, rig.Rig) error {
	return func(context.Context, rig.Rig) error { return nil }
}
