package cli

import (
	"time"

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

func toCellJSON(c *apiv1.Cell) cellJSON {
	return cellJSON{
		Name:            c.GetName(),
		State:           enumWord(c.GetState()),
		IP:              c.GetIp(),
		Zone:            c.GetZone(),
		Tags:            nonNil(c.GetTags()),
		Memory:          c.GetMemory(),
		MemoryReserved:  c.GetMemoryReserved(),
		Instances:       c.GetInstances(),
		Version:         c.GetVersion(),
		Stacks:          nonNil(c.GetStacks()),
		Disk:            c.GetDisk(),
		DiskReserved:    c.GetDiskReserved(),
		Tasks:           c.GetTasks(),
		Unknown:         c.GetUnknown(),
		Containers:      c.GetContainers(),
		ProcessLimits:   c.GetProcessLimits(),
		ContainerLimits: c.GetContainerLimits(),
	}
}

type routerJSON struct {
	Name    string `json:"name"`
	State   string `json:"state"`
	ID      string `json:"id"`
	Address string `json:"address"`
	HTTPS   string `json:"https_address"`
	Version string `json:"version"`
}

func toRouterJSON(r *apiv1.Router) routerJSON {
	return routerJSON{
		Name:    r.GetName(),
		State:   routerState(r),
		ID:      r.GetId(),
		Address: r.GetAddress(),
		HTTPS:   r.GetHttpsAddress(),
		Version: r.GetVersion(),
	}
}

type tokenJSON struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Role      string     `json:"role"`
	Apps      []string   `json:"apps"`
	CreatedAt *time.Time `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at"`
}

func toTokenJSON(t *apiv1.Token) tokenJSON {
	return tokenJSON{
		ID:        t.GetId(),
		Name:      t.GetName(),
		Role:      enumWord(t.GetRole()),
		Apps:      nonNil(t.GetApps()),
		CreatedAt: optionalTime(t.GetCreatedAt()),
		ExpiresAt: optionalTime(t.GetExpiresAt()),
	}
}

type secretJSON struct {
	Name    string     `json:"name"`
	Version int32      `json:"version"`
	SetAt   *time.Time `json:"set_at"`
	Apps    []string   `json:"apps"`
}

func toSecretJSON(secret *apiv1.Secret) secretJSON {
	return secretJSON{
		Name:    secret.GetName(),
		Version: secret.GetVersion(),
		SetAt:   optionalTime(secret.GetSetAt()),
		Apps:    nonNil(secret.GetApps()),
	}
}

type findingJSON struct {
	Check    string `json:"check"`
	Severity string `json:"severity"`
	Machine  string `json:"machine"`
	Cause    string `json:"cause"`
	Mend     string `json:"mend"`
}

func toFindingJSON(f doctor.Finding) findingJSON {
	return findingJSON{Check: f.Check, Severity: f.Severity.String(), Machine: f.Machine, Cause: f.Cause, Mend: f.Fix}
}

type versionJSON struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}
