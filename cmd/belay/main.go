// Command belay runs services on Linux machines, and restarts, deploys and drains them without losing a request.
// On other systems it has only the commands that call a server.
package main

import (
	"os"

	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/kinds"
)

func main() {
	if len(os.Args) > 1 {
		if run := hiddenCommand(os.Args[1]); run != nil {
			os.Exit(run(os.Args[2:]))
		}
	}
	os.Exit(cli.Main(os.Args[1:], daemons()...))
}

// hiddenCommand returns a subcommand that only belay itself or a kind's members run, or nil.
func hiddenCommand(name string) func(args []string) int {
	for _, kind := range kinds.All {
		if kind.Command == name {
			return kind.Main
		}
	}
	return hidden[name]
}
