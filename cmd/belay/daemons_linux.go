package main

import (
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apps/rabbitmq"
	rabbitmqnode "github.com/belay-run/belay/internal/apps/rabbitmq/node"
	"github.com/belay-run/belay/internal/apps/solr"
	solrnode "github.com/belay-run/belay/internal/apps/solr/node"
	"github.com/belay-run/belay/internal/daemon"
	"github.com/belay-run/belay/internal/runner/container"
	"github.com/belay-run/belay/internal/runner/keeper"
	"github.com/belay-run/belay/internal/runner/program"
)

// hidden holds the subcommands that only belay itself runs.
var hidden = map[string]func(args []string) int{
	keeper.Command:    keeper.Main,
	program.Command:   program.Main,
	container.Command: container.Main,
	rabbitmq.Command:  rabbitmqnode.Main,
	solr.Command:      solrnode.Main,
}

func daemons() []*cobra.Command { return daemon.Commands() }
