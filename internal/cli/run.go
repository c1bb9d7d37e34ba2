package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run NAME [flags] -- CMD...",
		Short: "Run an app without a manifest",
		Long: `Run a command as an app, as if a manifest with these settings were applied. No
shell reads the command, but belay replaces ${PORT} and its other variables in it:
put those in single quotes. Running it again with other settings is a deploy.`,
		Example: `  belay run web --route web.localhost -n 3 -- python3 -m http.server '${PORT}'
  belay run worker -e QUEUE=mail --memory 256M -- ./worker`,
		Args: takesCommand("NAME"),
	}
	var f workloadFlags
	flags := command.Flags()
	flags.StringArrayVar(&f.routes, "route", nil, "send it the requests for `HOST`[/PATH] (repeatable)")
	instances := flags.StringP("instances", "n", "", "run `N` instances (default 1, or as many as it has)")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "put `K=V` in its environment (repeatable)")
	flags.StringVar(&f.dir, "dir", ".", "run it in `DIR` on the cell; \"\" is a scratch folder")
	memory := flags.String("memory", "", "reserve `SIZE` for each instance, such as 256M")
	cobra.CheckErr(command.MarkFlagDirname("dir"))
	return defineWaiting(command, func(ctx context.Context, s *session, args []string, detach bool) error {
		if flags.Changed("instances") {
			f.instances = instances
		}
		if flags.Changed("memory") {
			f.memory = memory
		}
		app, err := f.manifest(args[0], args[1:])
		if err != nil {
			return err
		}
		return s.apply(ctx, manifest.Bundle{Apps: []*model.Manifest{app}}, false, detach)
	})
}

// workloadFlags are the settings of `belay run` or `belay task run` as they were typed. A pointer is nil for a flag that was
// not.
type workloadFlags struct {
	routes, env       []string
	dir               string
	instances, memory *string
}

func (f *workloadFlags) manifest(name string, args []string) (*model.Manifest, error) {
	env, err := parsePairs("--env", f.env)
	if err != nil {
		return nil, err
	}
	dir := f.dir
	if dir != "" {
		dir, err = filepath.Abs(dir)
		if err != nil {
			return nil, fmt.Errorf("cannot find the working folder: %w; give --dir", err)
		}
	}
	app := &model.Manifest{Name: name, Spec: &model.Spec{Command: &model.Command{Args: args}, Dir: dir, Env: env}}
	if f.instances != nil {
		n, err := parseInstances(*f.instances)
		if err != nil {
			return nil, err
		}
		app.Instances = &n
	}
	if f.memory != nil {
		app.Spec.Memory, err = model.ParseSize(*f.memory)
		if err != nil {
			return nil, Usagef("--memory: %w", err)
		}
	}
	for _, text := range f.routes {
		route, err := model.ParseRoute(text)
		if err != nil {
			return nil, Usagef("--route: %w", err)
		}
		app.Routes = append(app.Routes, route)
	}
	slices.SortFunc(app.Routes, model.CompareRoutes)
	return app, asUsage(model.ValidateManifest(app))
}
