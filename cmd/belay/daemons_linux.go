package main

import (
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cell/runner/program"
	"github.com/belay-run/belay/internal/daemon"
)

// hidden holds the subcommands that only belay itself runs.
var hidden = map[string]func(args []string) int{
	keeper.Command:    keeper.Main,
	program.Command:   program.Main,
	container.Command: container.Main,
}

func daemons() []*cobra.Command { return daemon.Commands() }
