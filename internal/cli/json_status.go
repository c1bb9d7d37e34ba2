package cli

import (
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/kinds/kube"
)

type statusJSON struct {
	App          string            `json:"app"`
	State        string            `json:"state"`
	Wanted       int32             `json:"wanted"`
	Ready        int32             `json:"ready"`
	Revision     int32             `json:"revision"`
	Routes       []string          `json:"routes"`
	Paused       bool              `json:"paused"`
	Waiting      []string          `json:"waiting"`
	Instances    []instanceJSON    `json:"instances"`
	Operations   []operationJSON   `json:"operations"`
	LastCrash    *crashJSON        `json:"last_crash"`
	LastKill     *killJSON         `json:"last_kill"`
	OldSecrets   []oldSecretJSON   `json:"old_secrets"`
	Certificates []certificateJSON `json:"certificates"`
	Kind         string            `json:"kind"`
	Settled      *bool             `json:"settled"`
	OwedHooks    []string          `json:"owed_hooks"`
	Conditions   []conditionJSON   `json:"conditions"`
	Release      *taskJSON         `json:"release"`
	Jobs         []jobJSON         `json:"jobs"`
}

func toStatusJSON(status *apiv1.GetStatusResponse) statusJSON {
	app := toAppJSON(status.GetApp())
	var settled *bool
	if stateful := status.GetStateful(); stateful != nil {
		settled = &stateful.Settled
	}
	return statusJSON{
		App:          app.Name,
		State:        app.State,
		Wanted:       app.Instances,
		Ready:        app.Ready,
		Revision:     app.Revision,
		Routes:       app.Routes,
		Paused:       app.Paused,
		Waiting:      nonNil(status.GetWaiting()),
		Instances:    mapSlice(status.GetInstances(), toInstanceJSON),
		Operations:   mapSlice(status.GetOperations(), toOperationJSON),
		LastCrash:    toCrashJSON(status.GetLastCrash()),
		OldSecrets:   mapSlice(status.GetOldSecrets(), toOldSecretJSON),
		Certificates: mapSlice(status.GetCertificates(), toCertificateJSON),
		Kind:         app.Kind,
		Settled:      settled,
		OwedHooks:    nonNil(status.GetStateful().GetOwedHooks()),
		Conditions:   conditions(status),
		Release:      toOptionalTaskJSON(status.GetRelease()),
		Jobs:         mapSlice(status.GetJobs(), toJobJSON),
		LastKill:     toKillJSON(status.GetLastKill()),
	}
}

type crashJSON struct {
	Instance string     `json:"instance"`
	Index    int32      `json:"index"`
	Revision int32      `json:"revision"`
	Cell     string     `json:"cell"`
	Time     *time.Time `json:"time"`
	Reason   string     `json:"reason"`
	ExitCode *int32     `json:"exit_code"`
	Output   []string   `json:"output"`
	Task     string     `json:"task"`
}

func toCrashJSON(c *apiv1.Crash) *crashJSON {
	if c == nil {
		return nil
	}
	return &crashJSON{
		Instance: c.GetInstance(),
		Index:    c.GetIndex(),
		Revision: c.GetRevision(),
		Cell:     c.GetCell(),
		Time:     optionalTime(c.GetTime()),
		Reason:   c.GetReason(),
		ExitCode: c.ExitCode,
		Output:   nonNil(c.GetOutput()),
		Task:     c.GetTask(),
	}
}

type killJSON struct {
	Instance string     `json:"instance"`
	Index    int32      `json:"index"`
	Task     string     `json:"task"`
	Revision int32      `json:"revision"`
	Cell     string     `json:"cell"`
	Time     *time.Time `json:"time"`
	Reason   string     `json:"reason"`
}

func toKillJSON(k *apiv1.Kill) *killJSON {
	if k == nil {
		return nil
	}
	return &killJSON{
		Instance: k.GetInstance(),
		Index:    k.GetIndex(),
		Task:     k.GetTask(),
		Revision: k.GetRevision(),
		Cell:     k.GetCell(),
		Time:     optionalTime(k.GetTime()),
		Reason:   k.GetReason(),
	}
}

type certificateJSON struct {
	Host  string `json:"host"`
	State string `json:"state"`
	// Source is "auto" or "secret".
	Source      string     `json:"source"`
	Issuer      string     `json:"issuer"`
	ExpiresAt   *time.Time `json:"expires_at"`
	NextOrderAt *time.Time `json:"next_order_at"`
	Problem     string     `json:"problem"`
	Waiting     string     `json:"waiting"`
}

func toCertificateJSON(c *apiv1.Certificate) certificateJSON {
	source := "auto"
	if c.GetCertSecret() != "" {
		source = "secret"
	}
	return certificateJSON{
		Host:        c.GetHost(),
		State:       enumWord(c.GetState()),
		Source:      source,
		Issuer:      c.GetIssuer(),
		ExpiresAt:   optionalTime(c.GetExpiresAt()),
		NextOrderAt: optionalTime(c.GetOrderAt()),
		Problem:     c.GetProblem(),
		Waiting:     c.GetWaiting(),
	}
}

type oldSecretJSON struct {
	Name    string  `json:"name"`
	Indices []int32 `json:"indices"`
}

func toOldSecretJSON(secret *apiv1.OldSecret) oldSecretJSON {
	return oldSecretJSON{Name: secret.GetName(), Indices: secret.GetIndices()}
}

type conditionJSON struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// conditions says how an app is in the terms of the operator whose manifest it came from, if any.
func conditions(status *apiv1.GetStatusResponse) []conditionJSON {
	app := status.GetApp()
	stateful := status.GetStateful()
	var all []kube.Condition
	if kind := kinds.All.Find(app.GetKind()); kind.Conditions != nil {
		all = kind.Conditions(kube.Status{
			Spec:    stateful.GetSpec(),
			Wanted:  app.GetInstances(),
			Ready:   app.GetReady(),
			Paused:  app.GetPaused(),
			Done:    stateful.GetSettled() && len(stateful.GetOwedHooks()) == 0,
			Failing: stateful.GetFailing(),
		})
	}
	return mapSlice(all, func(c kube.Condition) conditionJSON { return conditionJSON(c) })
}
