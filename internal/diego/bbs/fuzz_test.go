package bbs_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/state"
)

// examples has a good request for each route that is not a stream.
func examples() map[string]proto.Message {
	guid := &diego.DesiredLRPByProcessGuidRequest{ProcessGuid: "web"}
	job := &diego.TaskGuidRequest{TaskGuid: "job"}
	filter := &diego.DesiredLRPsRequest{Domain: "d", ProcessGuids: []string{"web"}, AppGuids: []string{"w"}}
	requests := map[string]proto.Message{
		"ping": nil, "cells/list.r1": nil, "domains/list": nil,
		"domains/upsert": &diego.UpsertDomainRequest{Domain: "d", Ttl: 1},

		"actual_lrps/list": &diego.ActualLRPsRequest{CellId: "x", Index: new(int32(0))},
		"actual_lrps/list_by_process_guids": &diego.ActualLRPsByProcessGuidsRequest{
			ProcessGuids: []string{"web"},
		},
		"actual_lrp_groups/list":                          &diego.ActualLRPGroupsRequest{Domain: "d"},
		"actual_lrp_groups/list_by_process_guid":          guid,
		"actual_lrp_groups/get_by_process_guid_and_index": guid,

		"desired_lrp_scheduling_infos/list": filter, "desired_lrp_scheduling_infos/get_by_process_guid": guid,
		"desired_lrp_routing_infos/list": filter, "desired_lrps/list.r2": filter, "desired_lrps/list.r3": filter,
		"desired_lrps/get_by_process_guid.r2": guid, "desired_lrps/get_by_process_guid.r3": guid,
		"desired_lrp/desire.r2": lrp("other", 2), "desired_lrp/update": scale("web", 3), "desired_lrp/remove": guid,

		"tasks/list.r2": &diego.TasksRequest{Domain: "d"}, "tasks/list.r3": &diego.TasksRequest{CellId: "x"},
		"tasks/get_by_task_guid.r2": job, "tasks/get_by_task_guid.r3": job,
		"tasks/cancel": job, "tasks/resolving": job, "tasks/delete": job,
		"tasks/desire.r2": task("other", ""),
		"tasks/start":     &diego.StartTaskRequest{TaskGuid: "job", CellId: "x"},
		"tasks/fail":      &diego.FailTaskRequest{TaskGuid: "job", FailureReason: "\xff"},
		"tasks/reject":    &diego.RejectTaskRequest{TaskGuid: "job", RejectionReason: "\xff"},
		"tasks/complete":  &diego.CompleteTaskRequest{TaskGuid: "job", CellId: "x", Result: "\xff"},
	}
	for _, name := range append(cellCalls, "retire") {
		route, request := on("x", "web", 0).call(name)
		requests[route], requests[strings.TrimSuffix(route, ".r1")] = request, request
	}
	return requests
}

var streams = []string{
	"events", "events.r1", "events/lrp_instances", "events/lrp_instances.r1", "events/tasks", "events/tasks.r1",
}

// post calls the handler without a server, so that a panic is not recovered.
func (w *world) post(ctx context.Context, route string, body []byte) *httptest.ResponseRecorder {
	method := http.MethodPost
	if route == "events" || route == "events.r1" {
		method = http.MethodGet
	}
	response := httptest.NewRecorder()
	w.handler.ServeHTTP(response, httptest.NewRequestWithContext(ctx, method, "/v1/"+route, bytes.NewReader(body)))
	return response
}

// FuzzHandler sends any body to any route, of a server that has both kinds of cell. The answer must be one
// of Diego's, what was accepted must be storable and listable, and a refusal must change no desired state.
func FuzzHandler(f *testing.F) {
	requests := examples()
	routes := slices.Clone(streams)
	for route := range requests {
		routes = append(routes, route)
	}
	slices.Sort(routes)
	if len(routes) != 50 {
		f.Fatalf("there are %d routes", len(routes))
	}
	for i, route := range routes {
		f.Add(uint8(i), encode(requests[route]))
	}
	w := newWorld(f, io.Discard)
	w.join("a", "")
	w.applyNative()
	w.report("a", lifecycle.Ready)
	ended, cancel := context.WithCancel(w.ctx)
	cancel()

	f.Fuzz(func(t *testing.T, number uint8, body []byte) {
		route := routes[int(number)%len(routes)]
		if slices.Contains(streams, route) {
			code := w.post(ended, route, body).Code
			if code != http.StatusOK && code != http.StatusInternalServerError {
				t.Fatalf("%s: status %d", route, code)
			}
			return
		}
		w.refill()
		before := w.now()
		refusal := w.answer(t, route, body)
		for change := range w.writer.Since(before).Changes() {
			newTask := change.Kind == state.KindTask && change.Before == nil
			invalid := refusal.GetType() == diego.Error_InvalidRequest
			if refusal != nil && (change.Kind == records.KindDesired || invalid && newTask) {
				t.Fatalf("%s was refused with %v, yet wrote %v", route, refusal, change.After)
			}
		}
		if w.now().Head.Seq != before.Head.Seq {
			w.sweep(t)
		}
	})
}

func (w *world) answer(t *testing.T, route string, body []byte) *diego.Error {
	response := w.post(w.ctx, route, body)
	decoded := &diego.ActualLRPLifecycleResponse{}
	if err := proto.Unmarshal(response.Body.Bytes(), decoded); err != nil || response.Code != http.StatusOK {
		t.Fatalf("%s: status %d: %v", route, response.Code, err)
	}
	// That is how a panic in a command, or a record that the store cannot take, would show.
	if decoded.Error != nil && decoded.Error.Type == diego.Error_UnknownError {
		t.Fatalf("%s: %v", route, decoded.Error)
	}
	return decoded.Error
}

// refill puts back the LRP and the task that the examples speak of. Their stack keeps them off belay's cell.
func (w *world) refill() {
	if records.Desired.Get(w.now(), "web") == nil {
		request := lrp("web", 2)
		request.DesiredLrp.RootFs = "preloaded:other"
		w.post(w.ctx, "desired_lrp/desire.r2", encode(request))
	}
	if w.now().Task("job") == nil {
		request := task("job", "")
		request.TaskDefinition.RootFs = "preloaded:other"
		w.post(w.ctx, "tasks/desire.r2", encode(request))
	}
}

// sweep reads everything back, and then removes what an input has added, so that the state stays small.
func (w *world) sweep(t *testing.T) {
	for _, route := range []string{"actual_lrp_groups/list", "desired_lrps/list.r2", "tasks/list.r2"} {
		if refusal := w.answer(t, route, nil); refusal != nil {
			t.Fatalf("%s: %v", route, refusal)
		}
	}
	for desired := range records.Desired.List(w.now(), "") {
		for slot := range w.guest.Slots(w.now(), desired.ProcessGuid) {
			if _, err := proto.Marshal(slot); err != nil {
				t.Fatalf("%v: %v", slot, err)
			}
		}
		if desired.ProcessGuid != "web" || desired.Instances > 3 {
			w.answer(t, "desired_lrp/remove", encode(&diego.RemoveDesiredLRPRequest{ProcessGuid: desired.ProcessGuid}))
		}
	}
	for task := range w.now().Tasks() {
		if task.Id != "job" || task.CompletedAt != nil {
			for _, route := range []string{"tasks/cancel", "tasks/resolving", "tasks/delete"} {
				w.answer(t, route, encode(&diego.TaskGuidRequest{TaskGuid: task.Id}))
			}
		}
	}
}

func TestBadBodiesAreRefusedAndChangeNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		deep := lrp("deep", 1)
		for range 5000 {
			deep.DesiredLrp.Action = &diego.Action{TryAction: &diego.TryAction{Action: deep.DesiredLrp.Action}}
		}
		_, wordy := on("x", "web", 0).call("start.r1")
		wordy.(*diego.StartActualLRPRequest).MetricTags = map[string]string{"k": strings.Repeat("x", 300<<10)}
		_, unnamed := on("x\xff", "web", 0).call("start.r1")
		before := w.now()
		refused := func(route string, body []byte) {
			if refusal := w.answer(t, route, body); refusal.GetType() != diego.Error_InvalidRequest {
				w.t.Errorf("%s: got %v for a body of %d bytes", route, refusal, len(body))
			}
		}
		for route, request := range examples() {
			if request != nil {
				good := encode(request)
				refused(route, good[:len(good)-1])
			}
		}
		refused("actual_lrps/list", encode(&diego.ActualLRPsRequest{Domain: strings.Repeat("x", 4<<20)}))
		refused("desired_lrp/desire.r2", encode(deep))
		refused("actual_lrps/start.r1", encode(wordy))
		refused("actual_lrps/start.r1", encode(unnamed))
		refused("actual_lrps/evacuate_running.r1", nil)
		refused("actual_lrps/evacuate_stopped", nil)
		if w.now() != before {
			w.t.Error("a bad request wrote")
		}
		if got := w.post(w.ctx, "events/lrp_instances.r1", []byte{0xff}).Code; got != http.StatusInternalServerError {
			w.t.Errorf("a stream with a bad filter has status %d", got)
		}
		if got := w.post(w.ctx, "desired_lrps/list.r4", nil).Code; got != http.StatusNotFound {
			w.t.Errorf("an unknown route has status %d, so clients would not fall back", got)
		}
	})
}
