// Command belay runs services on Linux machines, and restarts, deploys and drains them without losing a request.
package main

import (
	"os"

	"github.com/belay-run/belay/internal/apps/rabbitmq"
	rabbitmqnode "github.com/belay-run/belay/internal/apps/rabbitmq/node"
	"github.com/belay-run/belay/internal/apps/solr"
	solrnode "github.com/belay-run/belay/internal/apps/solr/node"
	"github.com/belay-run/belay/internal/cli"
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

func main() {
	if len(os.Args) > 1 && hidden[os.Args[1]] != nil {
		os.Exit(hidden[os.Args[1]](os.Args[2:]))
	}
	os.Exit(cli.Main(os.Args[1:], daemon.Commands()...))
}
