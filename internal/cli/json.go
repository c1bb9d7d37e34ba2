package cli

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/model"
)

// The types in this file are all that -o json prints. Scripts rely on them, so a field may be added but
// never renamed or removed.

// each converts a list. The result is never nil, so that JSON shows [] for an empty one.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func list(items []string) []string { return append([]string{}, items...) }

func moment(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}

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
		Name: app.GetName(), State: word(app.GetState()), Instances: app.GetInstances(), Ready: app.GetReady(),
		Revision: app.GetRevision(), Routes: each(app.GetRoutes(), (*model.Route).Text), Paused: app.GetPaused(), Kind: app.GetKind(),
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
		App: i.GetApp(), Index: i.GetIndex(), ID: i.GetId(), Cell: i.GetCell(), State: word(i.GetState()), Role: word(i.GetRole()),
		Ready: i.GetReady(), Revision: i.GetRevision(), PID: i.GetPid(), Address: i.GetAddress(), ExtraPorts: ports,
		Task: i.GetTask(), Crashes: i.GetCrashes(), CreatedAt: moment(i.GetCreatedAt()), Volume: i.GetVolume(), About: i.GetAbout(),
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
		j.CPU, j.CPUSeconds, j.Memory = thousandths(u.GetCpu()), thousandths(u.GetCpuSeconds()), new(u.GetMemory())
	}
	return j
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
		Instance: c.GetInstance(), Index: c.GetIndex(), Revision: c.GetRevision(), Cell: c.GetCell(), Time: moment(c.GetTime()),
		Reason: c.GetReason(), ExitCode: c.ExitCode, Output: list(c.GetOutput()), Task: c.GetTask(),
	}
}

type operationJSON struct {
	ID         uint64     `json:"id"`
	Kind       string     `json:"kind"`
	State      string     `json:"state"`
	App        string     `json:"app"`
	Cell       string     `json:"cell"`
	Revision   int32      `json:"revision"`
	StartedAt  *time.Time `json:"started_at"`
	FinishedAt *time.Time `json:"finished_at"`
	Done       int32      `json:"done"`
	Total      int32      `json:"total"`
	Waiting    []string   `json:"waiting"`
	Error      string     `json:"error"`
	Output     []string   `json:"output"`
	Served     uint64     `json:"requests_served"`
	Failed     uint64     `json:"requests_failed"`
	Draining   int32      `json:"instances_draining"`
	Actor      *actorJSON `json:"actor"`
}

func toOperationJSON(op *apiv1.Operation) operationJSON {
	return operationJSON{
		ID: op.GetId(), Kind: word(op.GetKind()), State: word(op.GetState()), App: op.GetApp(), Cell: op.GetCell(),
		Revision: op.GetRevision(), StartedAt: moment(op.GetStartedAt()), FinishedAt: moment(op.GetFinishedAt()),
		Done: op.GetDone(), Total: op.GetTotal(), Waiting: list(op.GetWaiting()), Error: op.GetError(),
		Output: list(op.GetOutput()), Served: op.GetServed(), Failed: op.GetFailed(), Draining: op.GetDraining(),
		Actor: toActorJSON(op.GetActor()),
	}
}

// resultJSON is what every waiting command prints.
type resultJSON struct {
	Operations []operationJSON `json:"operations"`
}

func toResultJSON(all []*awaited) resultJSON {
	return resultJSON{Operations: each(all, func(a *awaited) operationJSON { return toOperationJSON(a.op) })}
}

type changeJSON struct {
	App      string     `json:"app"`
	Action   string     `json:"action"`
	Revision int32      `json:"revision"`
	Restarts int32      `json:"restarts"`
	Starts   int32      `json:"starts"`
	Stops    int32      `json:"stops"`
	Failure  *crashJSON `json:"failure"`
	Releases []string   `json:"releases"`
}

func toChangeJSON(c *apiv1.Change) changeJSON {
	return changeJSON{
		App: c.GetAfter().GetName(), Action: actionOf(c), Revision: c.GetRevision(),
		Restarts: c.GetRestarts(), Starts: c.GetStarts(), Stops: c.GetStops(), Failure: toCrashJSON(c.GetFailure()),
		Releases: list(c.GetReleases()),
	}
}

type plannedJSON struct {
	changeJSON
	Diff string `json:"diff"`
}

type appliedJSON struct {
	changeJSON
	URLs []string `json:"urls"`
}

type applyJSON struct {
	Changes        []appliedJSON `json:"changes"`
	ChangedSecrets []string      `json:"changed_secrets"`
	resultJSON
}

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
		App: app.Name, State: app.State, Wanted: app.Instances, Ready: app.Ready, Revision: app.Revision, Routes: app.Routes,
		Paused: app.Paused, Waiting: list(status.GetWaiting()), Instances: each(status.GetInstances(), toInstanceJSON),
		Operations: each(status.GetOperations(), toOperationJSON), LastCrash: toCrashJSON(status.GetLastCrash()),
		OldSecrets: each(status.GetOldSecrets(), toOldSecretJSON), Certificates: each(status.GetCertificates(), toCertificateJSON),
		Kind: app.Kind, Settled: settled, OwedHooks: list(status.GetStateful().GetOwedHooks()), Conditions: conditions(status),
		Release: toOptionalTaskJSON(status.GetRelease()), Jobs: each(status.GetJobs(), toJobJSON),
	}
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
		Revision: r.GetNumber(), State: word(r.GetState()), CreatedAt: moment(r.GetCreatedAt()),
		Changed: list(r.changed), Failure: toCrashJSON(r.GetFailure()),
	}
}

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
		Name: c.GetName(), State: word(c.GetState()), IP: c.GetIp(), Zone: c.GetZone(), Tags: list(c.GetTags()),
		Memory: c.GetMemory(), MemoryReserved: c.GetMemoryReserved(), Instances: c.GetInstances(), Version: c.GetVersion(),
		Stacks: list(c.GetStacks()), Disk: c.GetDisk(), DiskReserved: c.GetDiskReserved(), Tasks: c.GetTasks(), Unknown: c.GetUnknown(),
		Containers: c.GetContainers(), ProcessLimits: c.GetProcessLimits(), ContainerLimits: c.GetContainerLimits(),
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
	return routerJSON{Name: r.GetName(), State: routerState(r), ID: r.GetId(), Address: r.GetAddress(), HTTPS: r.GetHttpsAddress(), Version: r.GetVersion()}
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
		App: e.GetApp(), Kind: word(e.GetKind()), Name: e.GetName(), Address: e.GetAddress(), Wanted: e.GetWanted(), UsedBy: list(e.GetUsedBy()),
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
		ID: v.GetId(), App: v.GetApp(), Index: v.GetIndex(), Cell: v.GetCell(), State: word(v.GetState()), CreatedAt: moment(v.GetCreatedAt()),
	}
}

type actorJSON struct {
	Token   string `json:"token"`
	Name    string `json:"name"`
	Machine string `json:"machine"`
}

func toActorJSON(a *apiv1.Actor) *actorJSON {
	if a == nil {
		return nil
	}
	return &actorJSON{Token: a.GetToken(), Name: a.GetName(), Machine: a.GetMachine()}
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
		ID: t.GetId(), Name: t.GetName(), Role: word(t.GetRole()), Apps: list(t.GetApps()),
		CreatedAt: moment(t.GetCreatedAt()), ExpiresAt: moment(t.GetExpiresAt()),
	}
}

type eventJSON struct {
	Seq       uint64     `json:"seq"`
	Time      *time.Time `json:"time"`
	Type      string     `json:"type"`
	Message   string     `json:"message"`
	App       string     `json:"app,omitempty"`
	Cell      string     `json:"cell,omitempty"`
	Revision  int32      `json:"revision,omitempty"`
	Operation uint64     `json:"operation,omitempty"`
	Task      string     `json:"task,omitempty"`
	Actor     *actorJSON `json:"actor,omitempty"`
	*eventInstanceJSON
}

type eventInstanceJSON struct {
	Instance string `json:"instance"`
	Index    int32  `json:"index"`
	State    string `json:"state"`
	Role     string `json:"role"`
	Ready    bool   `json:"ready"`
	ExitCode *int32 `json:"exit_code,omitempty"`
}

func toEventJSON(e *apiv1.Event) eventJSON {
	event := eventJSON{
		Seq: e.GetSeq(), Time: moment(e.GetTime()), Type: e.GetType(), Message: e.GetMessage(),
		App: e.GetApp(), Cell: e.GetCell(), Revision: e.GetRevision(), Operation: e.GetOperation(), Task: e.GetTask(),
		Actor: toActorJSON(e.GetActor()),
	}
	if i := e.GetInstance(); i != nil {
		event.eventInstanceJSON = &eventInstanceJSON{
			Instance: i.GetId(), Index: i.GetIndex(), State: word(i.GetState()), Role: word(i.GetRole()), Ready: i.GetReady(), ExitCode: i.ExitCode,
		}
	}
	return event
}

type logJSON struct {
	Time     *time.Time `json:"time"`
	App      string     `json:"app"`
	Index    int32      `json:"index"`
	Instance string     `json:"instance"`
	Stream   string     `json:"stream"`
	Text     string     `json:"text"`
}

func toLogJSON(app string, l *apiv1.LogLine) logJSON {
	return logJSON{Time: moment(l.GetTime()), App: app, Index: l.GetIndex(), Instance: l.GetInstance(), Stream: streamOf(l), Text: string(l.GetText())}
}

func streamOf(l *apiv1.LogLine) string {
	if l.GetStderr() {
		return "stderr"
	}
	return "stdout"
}

type taskJSON struct {
	ID          string     `json:"id"`
	State       string     `json:"state"`
	App         string     `json:"app"`
	Revision    int32      `json:"revision"`
	Command     []string   `json:"command"`
	Domain      string     `json:"domain"`
	Cell        string     `json:"cell"`
	CreatedAt   *time.Time `json:"created_at"`
	CompletedAt *time.Time `json:"completed_at"`
	Waiting     []string   `json:"waiting"`
	Failed      bool       `json:"failed"`
	Reason      string     `json:"reason"`
	ExitCode    *int32     `json:"exit_code"`
	Release     bool       `json:"release"`
	Job         string     `json:"job"`
	Output      []string   `json:"output"`
}

// waitingList makes a list of at most one reason, as it is for an app and an operation.
func waitingList(reason string) []string {
	if reason == "" {
		return []string{}
	}
	return []string{reason}
}

func toTaskJSON(t *apiv1.Task) taskJSON {
	return taskJSON{
		ID: t.GetId(), State: word(t.GetState()), App: t.GetApp(), Revision: t.GetRevision(), Command: list(commandOf(t)),
		Domain: t.GetDomain(), Cell: t.GetCell(), CreatedAt: moment(t.GetCreatedAt()), CompletedAt: moment(t.GetCompletedAt()),
		Waiting: waitingList(t.GetWaiting()), Failed: t.GetFailed(), Reason: t.GetReason(), ExitCode: t.ExitCode,
		Release: t.GetRelease(), Job: t.GetJob(), Output: list(t.GetOutput()),
	}
}

func toOptionalTaskJSON(t *apiv1.Task) *taskJSON {
	if t == nil {
		return nil
	}
	return new(toTaskJSON(t))
}

type jobJSON struct {
	Name     string     `json:"name"`
	Schedule string     `json:"schedule"`
	NextRun  *time.Time `json:"next_run"`
	Waiting  []string   `json:"waiting"`
	Current  *taskJSON  `json:"current"`
	Last     *taskJSON  `json:"last"`
}

func toJobJSON(j *apiv1.Job) jobJSON {
	return jobJSON{
		Name: j.GetName(), Schedule: j.GetSchedule(), NextRun: moment(j.GetNextRun()), Waiting: waitingList(j.GetWaiting()),
		Current: toOptionalTaskJSON(j.GetCurrent()), Last: toOptionalTaskJSON(j.GetLast()),
	}
}

type taskLogJSON struct {
	Time   *time.Time `json:"time"`
	Task   string     `json:"task"`
	Stream string     `json:"stream"`
	Text   string     `json:"text"`
}

func toTaskLogJSON(task string, l *apiv1.LogLine) taskLogJSON {
	return taskLogJSON{Time: moment(l.GetTime()), Task: task, Stream: streamOf(l), Text: string(l.GetText())}
}

type versionJSON struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// showList prints a list as JSON, or as a table. For an empty table it says none, on stderr.
func showList[Item, JSON any](s *session, items []Item, toJSON func(Item) JSON, table func([]Item) []screen.Line, none string) {
	switch {
	case s.json:
		screen.JSON(s.out, each(items, toJSON))
	case len(items) == 0:
		s.errs.Print(screen.Linef("%s", none))
	default:
		s.out.Print(table(items)...)
	}
}
