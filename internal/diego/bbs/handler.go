package bbs

import (
	"log/slog"
	"net/http"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

type handler struct {
	writer     *state.Writer
	commands   commands.Service
	guest      *Guest
	log        *slog.Logger
	eventCache eventCache
}

// Handler serves every route of the BBS API. It leaves authentication to its server, and a stream lasts
// until its request's context ends.
func Handler(w *state.Writer, c *control.Controller, g *Guest, log *slog.Logger) http.Handler {
	h := &handler{writer: w, commands: commands.New(c), guest: g, log: log}
	mux := http.NewServeMux()
	for pattern, serve := range h.routes() {
		mux.Handle(pattern, serve)
	}
	return mux
}

// versioned answers the queries that have a route for each form of LRPs and tasks.
type versioned struct{ version diego.Version }

func (h *handler) routes() map[string]http.HandlerFunc {
	w := h.writer
	v2, v3 := versioned{diego.V2}, versioned{diego.V3}
	return map[string]http.HandlerFunc{
		"POST /v1/ping":           noRequest(ping),
		"POST /v1/cells/list.r1":  noRequest(h.listCells),
		"POST /v1/domains/list":   noRequest(h.listDomains),
		"POST /v1/domains/upsert": command(h.upsertDomain),

		"POST /v1/actual_lrps/list":                                query(w, listActuals),
		"POST /v1/actual_lrps/list_by_process_guids":               query(w, listActualsOf),
		"POST /v1/actual_lrp_groups/list":                          query(w, listGroups),
		"POST /v1/actual_lrp_groups/list_by_process_guid":          query(w, listGroupsOf),
		"POST /v1/actual_lrp_groups/get_by_process_guid_and_index": query(w, getGroup),

		"POST /v1/actual_lrps/claim":    command(h.claim),
		"POST /v1/actual_lrps/start":    command(h.startWithoutRoutes),
		"POST /v1/actual_lrps/start.r1": command(h.start),
		"POST /v1/actual_lrps/crash":    command(h.crash),
		"POST /v1/actual_lrps/fail":     command(h.fail),
		"POST /v1/actual_lrps/remove":   command(h.remove),
		"POST /v1/actual_lrps/retire":   command(h.retire),

		"POST /v1/actual_lrps/remove_evacuating":   command(h.removeEvacuating),
		"POST /v1/actual_lrps/evacuate_claimed":    unary(keepContainer, h.evacuateClaimed),
		"POST /v1/actual_lrps/evacuate_crashed":    command(h.evacuateCrashed),
		"POST /v1/actual_lrps/evacuate_stopped":    command(h.evacuateStopped),
		"POST /v1/actual_lrps/evacuate_running":    unary(keepContainer, h.evacuateRunningWithoutRoutes),
		"POST /v1/actual_lrps/evacuate_running.r1": unary(keepContainer, h.evacuateRunning),

		"POST /v1/desired_lrp_scheduling_infos/list":                query(w, listSchedulingInfos),
		"POST /v1/desired_lrp_scheduling_infos/get_by_process_guid": query(w, getSchedulingInfo),
		"POST /v1/desired_lrp_routing_infos/list":                   query(w, listRoutingInfos),
		"POST /v1/desired_lrps/list.r2":                             query(w, v2.listDesired),
		"POST /v1/desired_lrps/list.r3":                             query(w, v3.listDesired),
		"POST /v1/desired_lrps/get_by_process_guid.r2":              query(w, v2.getDesired),
		"POST /v1/desired_lrps/get_by_process_guid.r3":              query(w, v3.getDesired),
		"POST /v1/desired_lrp/desire.r2":                            command(h.desire),
		"POST /v1/desired_lrp/update":                               command(h.updateDesired),
		"POST /v1/desired_lrp/remove":                               command(h.removeDesired),

		"POST /v1/tasks/list.r2":             query(w, v2.listTasks),
		"POST /v1/tasks/list.r3":             query(w, v3.listTasks),
		"POST /v1/tasks/get_by_task_guid.r2": query(w, v2.getTask),
		"POST /v1/tasks/get_by_task_guid.r3": query(w, v3.getTask),
		"POST /v1/tasks/desire.r2":           command(h.desireTask),
		"POST /v1/tasks/start":               unary(errorResponse, h.startTask),
		"POST /v1/tasks/cancel":              command(h.cancelTask),
		"POST /v1/tasks/fail":                command(h.failTask),
		"POST /v1/tasks/reject":              command(h.rejectTask),
		"POST /v1/tasks/complete":            command(h.completeTask),
		"POST /v1/tasks/resolving":           command(h.resolveTask),
		"POST /v1/tasks/delete":              command(h.deleteTask),

		"GET /v1/events":                   h.stream(desiredV0, groups),
		"GET /v1/events.r1":                h.stream(desiredV3, groups),
		"POST /v1/events/lrp_instances":    h.stream(desiredV0, instances),
		"POST /v1/events/lrp_instances.r1": h.stream(desiredV3, instances),
		"POST /v1/events/tasks":            h.stream(tasksV0),
		"POST /v1/events/tasks.r1":         h.stream(tasksV3),
	}
}
