package cli

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// workloadFlags are the settings of `run` or `task run`, as they were typed.
type workloadFlags struct {
	routes, env            []string
	dir, instances, memory string
}

// manifest turns the flags and a command into a valid manifest.
func (f *workloadFlags) manifest(s *session, name string, args []string) (*model.Manifest, error) {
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
	if s.hasFlag("instances") {
		n, err := parseInstances(f.instances)
		if err != nil {
			return nil, err
		}
		app.Instances = &n
	}
	if s.hasFlag("memory") {
		app.Spec.Memory, err = model.ParseSize(f.memory)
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
