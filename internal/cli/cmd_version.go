package cli

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/platform/buildinfo"
)

func versionCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:     "version",
		Short:   "Print this binary's version",
		Long:    `Print this binary's version. "belay cells" and "belay routers" show theirs.`,
		Example: "  belay version\n  belay version -o json",
	}, runVersion)
}

func runVersion(_ context.Context, s *session, _ []string) error {
	v := versionJSON{
		Version:  buildinfo.Version(),
		Go:       runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
	if s.json {
		screen.JSON(s.out, v)
	} else {
		s.out.Printf("belay %s (%s, %s)", v.Version, v.Go, v.Platform)
	}
	return nil
}
