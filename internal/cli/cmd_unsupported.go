package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// UnsupportedDaemons stands in for the commands that need Linux, on any other system. Each says so,
// whatever its arguments are.
func UnsupportedDaemons() (commands []*cobra.Command) {
	for _, name := range []string{"up", "server", "cell", "router", "restore"} {
		commands = append(commands, &cobra.Command{
			Use:   name,
			Short: "Needs Linux",
			Long: fmt.Sprintf(`"belay %s" needs Linux. Here belay has the commands that call a server.`,
				name),
			Example:            fmt.Sprintf("  ssh node-1 belay %s --help", name),
			FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
			RunE: func(*cobra.Command, []string) error {
				return fmt.Errorf("`belay %s` needs Linux\n"+
					"Run it on a Linux machine. To call a server from here, "+
					"set BELAY_CONFIG to a client.yaml from `belay token create --config`", name)
			},
		})
	}
	return commands
}
