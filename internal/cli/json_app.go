package cli

import (
	"maps"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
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
	ExtraPorts map[string]int32 `json:"extra_ports" from:"-"`
	Crashes    int32            `json:"crashes"`
	CreatedAt  *time.Time       `json:"created_at"`
	Volume     string           `json:"volume"`
	About      string           `json:"about"`
	Task       string           `json:"task,omitempty"`
}

func (j *instanceJSON) fillComputed(message proto.Message) {
	j.ExtraPorts = map[string]int32{}
	maps.Copy(j.ExtraPorts, message.(*apiv1.Instance).GetExtraPorts())
}

// psJSON is an instance with its usage, which is null where nothing was measured.
type psJSON struct {
	instanceJSON
	CPU        *float64 `json:"cpu"`
	CPUSeconds *float64 `json:"cpu_seconds"`
	Memory     *int64   `json:"memory"`
}

func toPsJSON(i *apiv1.Instance) psJSON {
	j := psJSON{instanceJSON: toJSON[instanceJSON](i)}
	if u := i.GetUsage(); u != nil {
		thousandths := func(x float64) *float64 { return new(math.Round(x*1000) / 1000) }
		j.CPU = thousandths(u.GetCpu())
		j.CPUSeconds = thousandths(u.GetCpuSeconds())
		j.Memory = new(u.GetMemory())
	}
	return j
}

type revisionJSON struct {
	Revision  int32      `json:"revision" from:"number"`
	State     string     `json:"state"`
	CreatedAt *time.Time `json:"created_at"`
	Changed   []string   `json:"changed" from:"-"`
	Failure   *crashJSON `json:"failure"`
}

func toRevisionJSON(r revision) revisionJSON {
	j := toJSON[revisionJSON](r.Revision)
	j.Changed = nonNil(r.changed)
	return j
}

type endpointJSON struct {
	App     string   `json:"app"`
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Address string   `json:"address"`
	Wanted  bool     `json:"wanted"`
	UsedBy  []string `json:"used_by"`
}

type volumeJSON struct {
	ID        string     `json:"id"`
	App       string     `json:"app"`
	Index     int32      `json:"index"`
	Cell      string     `json:"cell"`
	State     string     `json:"state"`
	CreatedAt *time.Time `json:"created_at"`
}
