package cli

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/doctor"
)

type cellJSON struct {
	Name            string   `json:"name"`
	State           string   `json:"state"`
	IP              string   `json:"ip"`
	Zone            string   `json:"zone"`
	Tags            []string `json:"tags"`
	Memory          int64    `json:"memory"`
	MemoryReserved  int64    `json:"memory_reserved"`
	Instances       int32    `json:"instances"`
	Version         string   `json:"version"`
	Stacks          []string `json:"stacks"`
	Disk            int64    `json:"disk"`
	DiskReserved    int64    `json:"disk_reserved"`
	Tasks           int32    `json:"tasks"`
	Unknown         int32    `json:"unknown"`
	Containers      bool     `json:"containers"`
	ProcessLimits   bool     `json:"process_limits"`
	ContainerLimits bool     `json:"container_limits"`
}

type routerJSON struct {
	Name    string `json:"name"`
	State   string `json:"state" from:"-"`
	ID      string `json:"id"`
	Address string `json:"address"`
	HTTPS   string `json:"https_address"`
	Version string `json:"version"`
}

func (j *routerJSON) fillComputed(message proto.Message) {
	j.State = routerState(message.(*apiv1.Router))
}

type tokenJSON struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Role      string     `json:"role"`
	Apps      []string   `json:"apps"`
	CreatedAt *time.Time `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at"`
}

type secretJSON struct {
	Name    string     `json:"name"`
	Version int32      `json:"version"`
	SetAt   *time.Time `json:"set_at"`
	Apps    []string   `json:"apps"`
}

type findingJSON struct {
	Check    string `json:"check"`
	Severity string `json:"severity"`
	Machine  string `json:"machine"`
	Cause    string `json:"cause"`
	Fix      string `json:"mend"`
}

func toFindingJSON(f doctor.Finding) findingJSON {
	return findingJSON{Check: f.Check, Severity: f.Severity.String(), Machine: f.Machine, Cause: f.Cause, Fix: f.Fix}
}

type versionJSON struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}
