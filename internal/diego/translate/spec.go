// Package translate turns Diego's LRPs and tasks into what belay's cells and routers understand, and shows a
// native app as an LRP.
//
// It is pure, and imports only diego and model from belay. Given a valid definition it never fails: what
// cannot run is named in the spec's Obstacle, and a route that cannot be served is left out. Of what an update
// can change, a spec has only its image's credentials, so an update restarts no instance.
package translate

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

const mebibyte = 1 << 20

// Manifest returns the app that a desired LRP is, with its defaults filled in and its routes sorted.
func Manifest(d *diego.DesiredLRP) *model.Manifest {
	t := translator{ports: portsOf(d)}
	spec := t.spec(d, d.GetSetup(), t.instanceVariables())
	for _, sidecar := range d.GetSidecars() {
		spec.Program.Sidecars = append(spec.Program.Sidecars, t.step(sidecar.GetAction()))
	}
	spec.Program.Monitor = t.step(d.GetMonitor())
	spec.Program.Checks = t.checks(d.GetCheckDefinition().GetChecks())
	spec.Program.ReadyChecks = t.checks(d.GetCheckDefinition().GetReadinessChecks())
	spec.ExtraPorts, spec.Program.Ports = t.ports.extraNames(), t.ports.numbers()
	spec.OnCrash = &model.CrashPolicy{GiveUp: diego.MaxCrashes}
	if ms := d.GetStartTimeoutMs(); ms > 0 {
		spec.StartTimeout = milliseconds(uint64(ms), model.MaxDuration)
	}
	if d.GetUpdateStrategy() == diego.DesiredLRP_RECREATE {
		spec.Strategy = model.Strategy_STRATEGY_RECREATE
		spec.Surge = 1
	}
	return &model.Manifest{
		Name:      d.GetProcessGuid(),
		Instances: new(d.GetInstances()),
		Routes:    routes(d, t.ports),
		Spec:      t.finish(spec),
	}
}

// TaskSpec returns what a cell needs to run a task, with its defaults filled in.
func TaskSpec(d *diego.TaskDefinition) *model.Spec {
	var t translator
	spec := t.spec(d, nil, t.networkVariables())
	spec.Program.ResultFile = d.GetResultFile()
	return t.finish(spec)
}

// translator is the work on one definition.
type translator struct {
	ports    portList
	problems []string
	// unenforced names the fields that ask for isolation which no cell gives.
	unenforced    []string
	optionalUsers []string
}

// spec translates what LRPs and tasks have in common. Diego's variables override the definition's.
func (t *translator) spec(d diego.Definition, setup *diego.Action, variables map[string]string) *model.Spec {
	stack, image, layer := t.rootFS(d)
	t.noteIsolation(d)
	first := slices.Concat(layer, t.downloads(d))
	if setup != nil {
		first = append(first, t.step(setup))
	}
	return &model.Spec{
		Program:      &model.Program{Setup: serial(first), Main: t.step(d.GetAction())},
		Env:          t.environment(d.GetEnvironmentVariables(), variables),
		Stack:        stack,
		Image:        image,
		Tags:         d.GetPlacementTags(),
		Memory:       int64(d.GetMemoryMb()) * mebibyte,
		Disk:         int64(d.GetDiskMb()) * mebibyte,
		StartTimeout: durationpb.New(model.MaxDuration),
	}
}

// finish returns a spec that can be stored and sent, whatever the definition held.
func (t *translator) finish(spec *model.Spec) *model.Spec {
	if len(spec.ExtraPorts) > model.MaxExtraPorts {
		t.reject("ports has more than %d entries", 1+model.MaxExtraPorts)
	}
	spec.Program.OptionalUsers = t.optionalUsers
	encoded, err := proto.Marshal(spec)
	if err != nil {
		t.reject("the definition has text that is not UTF-8")
	} else if len(encoded) > model.MaxManifestBytes {
		t.reject("the actions and variables take more than %s", model.FormatSize(model.MaxManifestBytes))
	}
	if err != nil || len(encoded) > model.MaxManifestBytes {
		spec.Program = &model.Program{}
		spec.Env = nil
		spec.Tags = nil
		spec.Stack = ""
		spec.Image = nil
	}
	spec.Obstacle = t.unsupported()
	return model.WithDefaults(spec)
}

func milliseconds(ms uint64, longest time.Duration) *durationpb.Duration {
	return durationpb.New(time.Duration(min(ms, uint64(longest.Milliseconds()))) * time.Millisecond)
}

// stackUser is the unprivileged user that Cloud Foundry's root file systems bring with them, and that
// nearly every client names. A host stack has it only if the machine does.
const stackUser = "vcap"

func (t *translator) user(name string) string {
	if name == stackUser {
		t.optionalUsers = []string{name}
	}
	return name
}
