//go:build !linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli"
)

var hidden map[string]func(args []string) int

func daemons() []*cobra.Command { return cli.UnsupportedDaemons() }
