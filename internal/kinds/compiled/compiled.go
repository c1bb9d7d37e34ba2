// Package compiled is what every kind that is compiled to a StatefulApp writes into its spec alike. Package
// membercmd is its counterpart on the cell.
//
// It is pure. A change in what it returns restarts every such app at its next apply.
//
// It imports only model of belay's packages.
package compiled

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/belay-run/belay/internal/core/model"
)

// Set returns some names in order and each once, so that a manifest that only reorders them restarts nothing.
func Set(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// Source is what a plan shows of a kind's settings.
func Source[Settings any](settings Settings) string {
	text, err := yaml.Dump(settings, yaml.WithLineWidth(-1))
	if err != nil {
		panic(err) // Settings have only types that can be written.
	}
	if string(text) == "{}\n" {
		return "# Every setting has its default.\n"
	}
	return string(text)
}

// Command runs a kind's hidden subcommand of the cell's own belay.
func Command(subcommand, verb string, args ...string) *model.Command {
	return &model.Command{Args: slices.Concat([]string{"${BELAY_BINARY}", subcommand, verb}, args)}
}

// Once is a hook that one member runs after an occasion.
func Once(command *model.Command, after model.Occasion) *model.Hook {
	return &model.Hook{Command: command, RunOn: model.RunOn_RUN_ON_ONE, After: after}
}

// Image is one that a member runs from, without its entrypoint and the ports that it exposes.
func Image(name, pullSecret string) *model.Image {
	return &model.Image{Name: name, PullSecret: pullSecret, Entrypoint: new(model.Command), IgnoreExposed: true}
}
