package bbs

import (
	"log/slog"
	"net/http"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

type handler struct {
	writer  *state.Writer
	control *control.Controller
	guest   *Guest
	log     *slog.Logger
	feed    feed
}

// Handler serves every route of the BBS API. It leaves authentication to its server, and a stream lasts
// until its request's context ends.
func Handler(w *state.Writer, c *control.Controller, g *Guest, log *slog.Logger) http.Handler {
	h := &handler{writer: w, control: c, guest: g, log: log}
	mux := http.NewServeMux()
	for pattern, serve := range h.routes() {
		mux.Handle(pattern, serve)
	}
	return mux
}

func (h *handler) routes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"POST /v1/ping":           bodiless(ping),
		"POST /v1/cells/list.r1":  bodiless(h.listCells),
		"POST /v1/domains/list":   bodiless(h.listDomains),
		"POST /v1/domains/upsert": unary(h.upsertDomain),

		"POST /v1/actual_lrps/list":                                unary(h.listActuals),
		"POST /v1/actual_lrps/list_by_process_guids":               unary(h.listActualsOf),
		"POST /v1/actual_lrp_groups/list":                          unary(h.listGroups),
		"POST /v1/actual_lrp_groups/list_by_process_guid":          unary(h.listGroupsOf),
		"POST /v1/actual_lrp_groups/get_by_process_guid_and_index": unary(h.getGroup),

		"POST /v1/actual_lrps/claim":    unary(h.claim),
		"POST /v1/actual_lrps/start":    unary(h.startWithoutRoutes),
		"POST /v1/actual_lrps/start.r1": unary(h.start),
		"POST /v1/actual_lrps/crash":    unary(h.crash),
		"POST /v1/actual_lrps/fail":     unary(h.fail),
		"POST /v1/actual_lrps/remove":   unary(h.remove),
		"POST /v1/actual_lrps/retire":   unary(h.retire),

		"POST /v1/actual_lrps/remove_evacuating":   unary(h.removeEvacuating),
		"POST /v1/actual_lrps/evacuate_claimed":    unaryOr(keepContainer, h.evacuateClaimed),
		"POST /v1/actual_lrps/evacuate_crashed":    unary(h.evacuateCrashed),
		"POST /v1/actual_lrps/evacuate_stopped":    unary(h.evacuateStopped),
		"POST /v1/actual_lrps/evacuate_running":    unaryOr(keepContainer, h.evacuateRunningWithoutRoutes),
		"POST /v1/actual_lrps/evacuate_running.r1": unaryOr(keepContainer, h.evacuateRunning),

		"POST /v1/desired_lrp_scheduling_infos/list":                unary(h.listSchedulingInfos),
		"POST /v1/desired_lrp_scheduling_infos/get_by_process_guid": unary(h.getSchedulingInfo),
		"POST /v1/desired_lrp_routing_infos/list":                   unary(h.listRoutingInfos),
		"POST /v1/desired_lrps/list.r2":                             unary(h.listDesired(diego.V2)),
		"POST /v1/desired_lrps/list.r3":                             unary(h.listDesired(diego.V3)),
		"POST /v1/desired_lrps/get_by_process_guid.r2":              unary(h.getDesired(diego.V2)),
		"POST /v1/desired_lrps/get_by_process_guid.r3":              unary(h.getDesired(diego.V3)),
		"POST /v1/desired_lrp/desire.r2":                            unary(h.desire),
		"POST /v1/desired_lrp/update":                               unary(h.updateDesired),
		"POST /v1/desired_lrp/remove":                               unary(h.removeDesired),

		"POST /v1/tasks/list.r2":             unary(h.listTasks(diego.V2)),
		"POST /v1/tasks/list.r3":             unary(h.listTasks(diego.V3)),
		"POST /v1/tasks/get_by_task_guid.r2": unary(h.getTask(diego.V2)),
		"POST /v1/tasks/get_by_task_guid.r3": unary(h.getTask(diego.V3)),
		"POST /v1/tasks/desire.r2":           unary(h.desireTask),
		"POST /v1/tasks/start":               unary(h.startTask),
		"POST /v1/tasks/cancel":              unary(h.cancelTask),
		"POST /v1/tasks/fail":                unary(h.failTask),
		"POST /v1/tasks/reject":              unary(h.rejectTask),
		"POST /v1/tasks/complete":            unary(h.completeTask),
		"POST /v1/tasks/resolving":           unary(h.resolveTask),
		"POST /v1/tasks/delete":              unary(h.deleteTask),

		"GET /v1/events":                   h.stream(desiredV0, groups),
		"GET /v1/events.r1":                h.stream(desiredV3, groups),
		"POST /v1/events/lrp_instances":    h.stream(desiredV0, instances),
		"POST /v1/events/lrp_instances.r1": h.stream(desiredV3, instances),
		"POST /v1/events/tasks":            h.stream(tasksV0),
		"POST /v1/events/tasks.r1":         h.stream(tasksV3),
	}
}
