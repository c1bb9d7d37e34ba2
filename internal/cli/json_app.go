package cli

import (
	"math"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

type appJSON struct {
	Name      string   `json:"name"`
	State     string   `json:"state"`
	Instances int32    `json:"instances"`
	Ready     int32    `json:"ready"`
	Revision  int32    `json:"revision"`
	Routes    []string `json:"routes"`
	Paused    bool     `json:"paused"`
	Kind      string   `json:"kind"`
}

func toAppJSON(app *apiv1.App) appJSON {
	return appJSON{
		Name:      app.GetName(),
		State:     enumWord(app.GetState()),
		Instances: app.GetInstances(),
		Ready:     app.GetReady(),
		Revision:  app.GetRevision(),
		Routes:    mapSlice(app.GetRoutes(), (*model.Route).Text),
		Paused:    app.GetPaused(),
		Kind:      app.GetKind(),
	}
}

type instanceJSON struct {
	App        string           `json:"app"`
	Index      int32            `json:"index"`
	ID         string           `json:"id"`
	Cell       string           `json:"cell"`
	State      string           `json:"state"`
	Role       string           `json:"role"`
	Ready      bool             `json:"ready"`
	Revision   int32            `json:"revision"`
	PID        int32            `json:"pid"`
	Address    string           `json:"address"`
	ExtraPorts map[string]int32 `json:"extra_ports"`
	Crashes    int32            `json:"crashes"`
	CreatedAt  *time.Time       `json:"created_at"`
	Volume     string           `json:"volume"`
	About      string           `json:"about"`
	Task       string           `json:"task,omitempty"`
}

func toInstanceJSON(i *apiv1.Instance) instanceJSON {
	ports := i.GetExtraPorts()
	if ports == nil {
		ports = map[string]int32{}
	}
	return instanceJSON{
		App:        i.GetApp(),
		Index:      i.GetIndex(),
		ID:         i.GetId(),
		Cell:       i.GetCell(),
		State:      enumWord(i.GetState()),
		Role:       enumWord(i.GetRole()),
		Ready:      i.GetReady(),
		Revision:   i.GetRevision(),
		PID:        i.GetPid(),
		Address:    i.GetAddress(),
		ExtraPorts: ports,
		Task:       i.GetTask(),
		Crashes:    i.GetCrashes(),
		CreatedAt:  optionalTime(i.GetCreatedAt()),
		Volume:     i.GetVolume(),
		About:      i.GetAbout(),
	}
}

// psJSON is an instance with its usage, which is null where nothing was measured.
type psJSON struct {
	instanceJSON
	CPU        *float64 `json:"cpu"`
	CPUSeconds *float64 `json:"cpu_seconds"`
	Memory     *int64   `json:"memory"`
}

func toPsJSON(i *apiv1.Instance) psJSON {
	j := psJSON{instanceJSON: toInstanceJSON(i)}
	if u := i.GetUsage(); u != nil {
		thousandths := func(x float64) *float64 { return new(math.Round(x*1000) / 1000) }
		j.CPU = thousandths(u.GetCpu())
		j.CPUSeconds = thousandths(u.GetCpuSeconds())
		j.Memory = new(u.GetMemory())
	}
	return j
}

type revisionJSON struct {
	Revision  int32      `json:"revision"`
	State     string     `json:"state"`
	CreatedAt *time.Time `json:"created_at"`
	Changed   []string   `json:"changed"`
	Failure   *crashJSON `json:"failure"`
}

func toRevisionJSON(r revision) revisionJSON {
	return revisionJSON{
		Revision:  r.GetNumber(),
		State:     enumWord(r.GetState()),
		CreatedAt: optionalTime(r.GetCreatedAt()),
		Changed:   nonNil(r.changed),
		Failure:   toCrashJSON(r.GetFailure()),
	}
}

type endpointJSON struct {
	App     string   `json:"app"`
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Address string   `json:"address"`
	Wanted  bool     `json:"wanted"`
	UsedBy  []string `json:"used_by"`
}

func toEndpointJSON(e *apiv1.Endpoint) endpointJSON {
	return endpointJSON{
		App:     e.GetApp(),
		Kind:    enumWord(e.GetKind()),
		Name:    e.GetName(),
		Address: e.GetAddress(),
		Wanted:  e.GetWanted(),
		UsedBy:  nonNil(e.GetUsedBy()),
	}
}

type volumeJSON struct {
	ID        string     `json:"id"`
	App       string     `json:"app"`
	Index     int32      `json:"index"`
	Cell      string     `json:"cell"`
	State     string     `json:"state"`
	CreatedAt *time.Time `json:"created_at"`
}

func toVolumeJSON(v *apiv1.Volume) volumeJSON {
	return volumeJSON{
		ID:        v.GetId(),
		App:       v.GetApp(),
		Index:     v.GetIndex(),
		Cell:      v.GetCell(),
		State:     enumWord(v.GetState()),
		CreatedAt: optionalTime(v.GetCreatedAt()),
	}
}
