// Package compiled is what every kind that is compiled to a StatefulApp writes into its spec alike. Package
// membercmd is its counterpart on the cell.
//
// It is pure. A change in what it returns restarts every such app at its next apply.
package compiled

import (
	"slices"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
)

// Software says what the members run from. Like Placement, it is a part of each kind's stored settings.
type Software struct {
	// Image is empty for what the cells have installed. PullSecret names one of belay's secrets.
	Image      string `yaml:"image,omitempty"`
	PullSecret string `yaml:"pullSecret,omitempty"`
	// Installation is the software's folder on the cells, or empty for the one on their PATH.
	Installation string `yaml:"installation,omitempty"`
}

// Placement says as whom and where the members run.
type Placement struct {
	User string   `yaml:"user,omitempty"`
	Tags []string `yaml:"tags,omitempty"`
}

// Container is the image without its entrypoint and the ports that it exposes.
func (s Software) Container() *model.Image {
	return &model.Image{Name: s.Image, PullSecret: s.PullSecret, Entrypoint: new(model.Command), IgnoreExposed: true}
}

// StopTimeout is a pod's terminationGracePeriodSeconds, or else the kind's default.
func StopTimeout(graceSeconds *int32, otherwise time.Duration) *durationpb.Duration {
	if graceSeconds == nil {
		return durationpb.New(otherwise)
	}
	return &durationpb.Duration{Seconds: int64(*graceSeconds)}
}

// Set returns some names in order and each once, so that a manifest that only reorders them restarts nothing.
func Set(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// Source is what a plan shows of a kind's settings. It is stored in the spec, in the order of the struct's fields.
func Source(settings any) string {
	text, err := yaml.Dump(settings, yaml.WithLineWidth(-1))
	if err != nil {
		panic(err) // Settings have only types that can be written.
	}
	if string(text) == "{}\n" {
		return "# Every setting has its default.\n"
	}
	return string(text)
}

// Commands returns the function that makes a kind's commands. Each runs a verb of a hidden subcommand of the cell's
// own belay.
func Commands(subcommand string) func(verb string, args ...string) *model.Command {
	return func(verb string, args ...string) *model.Command {
		return &model.Command{Args: slices.Concat([]string{"${BELAY_BINARY}", subcommand, verb}, args)}
	}
}

// Once is a hook that one member runs after an occasion.
func Once(command *model.Command, after model.Occasion) *model.Hook {
	return &model.Hook{Command: command, RunOn: model.RunOn_RUN_ON_ONE, After: after}
}
