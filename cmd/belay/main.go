// Command belay runs services on Linux machines, and restarts, deploys and drains them without losing a request.
package main

import (
	"os"

	"github.com/belay-run/belay/internal/apps/rabbitmq"
	"github.com/belay-run/belay/internal/apps/rabbitmq/node"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/daemon"
	"github.com/belay-run/belay/internal/runner/keeper"
	"github.com/belay-run/belay/internal/runner/program"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == keeper.Command {
		os.Exit(keeper.Main(os.Args[2:]))
	}
	if len(os.Args) > 1 && os.Args[1] == program.Command {
		os.Exit(program.Main(os.Args[2:]))
	}
	if len(os.Args) > 1 && os.Args[1] == rabbitmq.Command {
		os.Exit(node.Main(os.Args[2:]))
	}
	os.Exit(cli.Main(os.Args[1:], daemon.Commands()...))
}
