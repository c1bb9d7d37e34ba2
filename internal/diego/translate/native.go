package translate

import (
	"encoding/json"
	"fmt"
	"hash/fnv"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

const (
	// NativeDomain is the domain under which belay's own apps are listed.
	NativeDomain = "belay"
	// nativePort stands for a native app's main port, and the numbers after it for its extra ports.
	nativePort = 8080
)

// Desired shows a native app as an LRP. Its variables and files are left out, since they may hold secrets.
//
// An app keeps no count of its changes, so the tag's epoch is a digest of what is shown. Diego's clients take
// a record with another epoch to be the newer one.
func Desired(app *model.App, spec *model.Spec) *diego.DesiredLRP {
	d := &diego.DesiredLRP{
		ProcessGuid:    app.GetName(),
		Domain:         NativeDomain,
		LogGuid:        app.GetName(),
		RootFs:         "preloaded:host",
		Instances:      app.GetInstances(),
		Action:         &diego.Action{RunAction: nativeRun(spec)},
		StartTimeoutMs: spec.GetStartTimeout().AsDuration().Milliseconds(),
		MemoryMb:       int32((spec.GetMemory() + mebibyte - 1) / mebibyte),
		PlacementTags:  spec.GetTags(),
		Routes:         &diego.ProtoRoutes{},
		MetricTags:     map[string]*diego.MetricTagValue{"source_id": {Static: app.GetName()}},
	}
	for i := range 1 + len(spec.GetExtraPorts()) {
		d.Ports = append(d.Ports, uint32(nativePort+i))
	}
	if spec.GetStrategy() == model.Strategy_STRATEGY_RECREATE {
		d.UpdateStrategy = diego.DesiredLRP_RECREATE
	}
	entry := routeEntry{Port: nativePort}
	for _, route := range app.GetRoutes() {
		entry.Hostnames = append(entry.Hostnames, route.Text())
	}
	if len(entry.Hostnames) > 0 {
		document, _ := json.Marshal([]routeEntry{entry}) // Strings and a number always encode.
		d.Routes.Routes = map[string][]byte{httpRouter: document}
	}
	// The revision fixes all the rest.
	digest := fnv.New128a()
	fmt.Fprintf(digest, "%s %d %d %q", app.GetName(), app.GetRevision(), app.GetInstances(), entry.Hostnames)
	d.ModificationTag = &diego.ModificationTag{
		Epoch: fmt.Sprintf("%x", digest.Sum(nil)),
		Index: uint32(app.GetRevision()),
	}
	return d
}

func nativeRun(spec *model.Spec) *diego.RunAction {
	args := spec.GetCommand().GetArgs()
	if len(args) == 0 {
		args = []string{"/bin/sh", "-c", spec.GetCommand().GetShell()}
	}
	return &diego.RunAction{Path: args[0], Args: args[1:], Dir: spec.GetDir(), User: spec.GetUser()}
}
