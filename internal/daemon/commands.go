// Package daemon is the commands that keep running: up, server, cell and router. Each locks a data folder, starts its
// components in order, and stops them in reverse. The components talk only through the API, even when they share a
// process.
//
// The process that the user started is also the supervisor, which keeps the lock, the listening sockets and its PID
// through upgrades. supervisor.go is its side of an upgrade, serve.go is the daemon's side, and control_channel.go is
// the protocol between them.
package daemon

import (
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/manifest"
)

// Commands returns those four, and restore, which works on a store while no server does.
func Commands() []*cobra.Command {
	commands := []*cobra.Command{upCommand(), serverCommand(), cellCommand(), routerCommand(), restoreCommand()}
	for _, command := range commands {
		hideSecrets(command)
	}
	return commands
}

func upCommand() *cobra.Command {
	o := options{server: true, cell: true, stopInstances: true}
	var vars []string
	command := &cobra.Command{
		Use:   "up [FILE...]",
		Short: "Run a server, a cell and a router in one process",
		Long: `Run a server, a cell and a router in one process, apply the files, and print their URLs.

Ctrl-C stops the instances, and they start again with the next "belay up". SIGTERM leaves them
running, to be adopted at the next start.`,
		Example: "  belay up\n  belay up app.yaml --http :80",
		RunE: func(command *cobra.Command, files []string) error {
			values, err := cli.ParseVars(vars)
			if err != nil {
				return err
			}
			if len(files) > 0 && !supervised() { // An upgrade must not undo what was deployed since.
				o.bundle, err = manifest.Load(files, command.InOrStdin(), values)
				if err != nil {
					return err
				}
			}
			return o.run(command, nil)
		},
	}
	o.addCommonFlags(command)
	o.addServerFlags(command)
	o.addCellFlags(command)
	o.addRouterFlags(command, "127.0.0.1:8080")
	o.addACMEFlags(command)
	command.Flags().StringArrayVar(&vars, "var", nil, "a value for ${var.K} in the files, as `K=V`; may be repeated")
	return command
}

func serverCommand() *cobra.Command {
	o := options{server: true}
	command := &cobra.Command{
		Use:   "server",
		Short: "Run a server, which holds the state and decides",
		Long: `Run a server, which holds the state and decides.

It writes client.yaml in its data folder. Point BELAY_CONFIG at that file to use the other commands.`,
		Example: "  belay server --api :7400 --data-dir /var/lib/belay",
		Args:    cobra.NoArgs,
		RunE:    o.run,
	}
	o.addCommonFlags(command)
	o.addServerFlags(command)
	o.addACMEFlags(command)
	return command
}

func cellCommand() *cobra.Command {
	o := options{cell: true}
	command := &cobra.Command{
		Use:   "cell --join ADDR[,ADDR...] --token TOKEN",
		Short: "Run a cell, which runs instances on this machine",
		Long: `Run a cell, which runs instances on this machine, and with --http or --https a router too.

Stopping it leaves its instances running, to be adopted at its next start. To empty it, use "belay drain".`,
		Example: "  belay cell --join 10.0.0.1:7400 --token \"$TOKEN\" --zone a --tag ssd --http :80",
		Args:    cobra.NoArgs,
		RunE:    o.run,
	}
	o.addCommonFlags(command)
	o.addJoinFlags(command)
	o.addCellFlags(command)
	o.addRouterFlags(command, "")
	o.addACMEFlags(command)
	return command
}

func routerCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:     "router --join ADDR[,ADDR...] --token TOKEN --http ADDR",
		Short:   "Run a router, which carries traffic to ready instances",
		Long:    "Run a router, which carries traffic to ready instances. It joins with a cell token.",
		Example: "  belay router --join 10.0.0.1:7400 --token \"$TOKEN\" --http :80 --https :443",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !o.hasRouter() {
				return cli.Usagef("a router needs an address to listen on, such as --http :80")
			}
			return o.run(command, nil)
		},
	}
	o.addCommonFlags(command)
	o.addJoinFlags(command)
	o.addRouterFlags(command, "")
	o.addACMEFlags(command)
	return command
}
