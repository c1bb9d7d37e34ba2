// Command belay runs services on Linux machines, and restarts, deploys and drains them without losing a request.
// On other systems it has only the commands that call a server.
package main

import (
	"os"

	"github.com/belay-run/belay/internal/cli"
)

func main() {
	if len(os.Args) > 1 && hidden[os.Args[1]] != nil {
		os.Exit(hidden[os.Args[1]](os.Args[2:]))
	}
	os.Exit(cli.Main(os.Args[1:], daemons()...))
}
