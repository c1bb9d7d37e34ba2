package bbs_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/belay-run/belay/internal/diego"
)

var payloads = map[string]proto.Message{
	"desired_lrp_created":         &diego.DesiredLRPCreatedEvent{},
	"desired_lrp_changed":         &diego.DesiredLRPChangedEvent{},
	"desired_lrp_removed":         &diego.DesiredLRPRemovedEvent{},
	"actual_lrp_crashed":          &diego.ActualLRPCrashedEvent{},
	"actual_lrp_created":          &diego.ActualLRPCreatedEvent{},
	"actual_lrp_changed":          &diego.ActualLRPChangedEvent{},
	"actual_lrp_removed":          &diego.ActualLRPRemovedEvent{},
	"actual_lrp_instance_created": &diego.ActualLRPInstanceCreatedEvent{},
	"actual_lrp_instance_changed": &diego.ActualLRPInstanceChangedEvent{},
	"actual_lrp_instance_removed": &diego.ActualLRPInstanceRemovedEvent{},
	"task_created":                &diego.TaskCreatedEvent{},
	"task_changed":                &diego.TaskChangedEvent{},
	"task_removed":                &diego.TaskRemovedEvent{},
}

// follower reads a stream, and folds its events strictly: each must start from a record just as the earlier
// ones left it.
type follower struct {
	w    *world
	body io.ReadCloser
	// filtered says that it does not see every event, and so cannot fold them.
	filtered bool

	mu      sync.Mutex
	last    proto.Message
	lines   []string
	records []*diego.ActualLRP
	// stopped holds each index that has been without a running record since the last check.
	stopped, wasRunning map[string]bool
	ended               bool
}

// subscribe opens a stream, which stalls until read is called.
func (w *world) subscribe(route, cell string) *follower {
	method := http.MethodPost
	if !strings.Contains(route, "/") {
		method = http.MethodGet
	}
	response, err := w.open(method, route, encode(&diego.EventsByCellId{CellId: cell}))
	w.ok(err)
	w.t.Cleanup(func() { response.Body.Close() })
	return &follower{w: w, body: response.Body, filtered: cell != "", stopped: map[string]bool{}}
}

func (w *world) follow(route string) *follower { return w.subscribe(route, "").read() }

func (f *follower) read() *follower {
	go func() {
		var name string
		lines := bufio.NewScanner(f.body)
		for id := 0; lines.Scan(); {
			switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
			case "id":
				if value != strconv.Itoa(id) {
					f.w.t.Errorf("event %d has the ID %s", id, value)
				}
				id++
			case "event":
				name = value
			case "data":
				f.take(name, value)
			}
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.ended = true
	}()
	return f
}

func (f *follower) take(name, data string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	payload := proto.Clone(payloads[name])
	if encoded, err := base64.StdEncoding.DecodeString(data); err != nil || proto.Unmarshal(encoded, payload) != nil {
		f.w.t.Errorf("%s has the data %q", name, data)
	}
	f.last = payload
	only := func(g *diego.ActualLRPGroup) *diego.ActualLRP {
		if g.Instance != nil {
			return g.Instance
		}
		return g.Evacuating
	}
	switch e := payload.(type) {
	case *diego.ActualLRPInstanceCreatedEvent:
		f.fold(nil, e.ActualLrp)
	case *diego.ActualLRPInstanceChangedEvent:
		f.fold(fromInfo(e, e.Before), fromInfo(e, e.After))
	case *diego.ActualLRPInstanceRemovedEvent:
		f.fold(e.ActualLrp, nil)
	case *diego.ActualLRPCreatedEvent:
		f.fold(nil, only(e.ActualLrpGroup))
	case *diego.ActualLRPChangedEvent:
		f.fold(only(e.Before), only(e.After))
	case *diego.ActualLRPRemovedEvent:
		f.fold(only(e.ActualLrpGroup), nil)
	case *diego.ActualLRPCrashedEvent:
		f.lines = append(f.lines,
			fmt.Sprintf("crash %d of %s on %s", e.CrashCount, index(e.ActualLrpKey), e.ActualLrpInstanceKey.CellId))
	case *diego.TaskCreatedEvent:
		f.lines = append(f.lines, fmt.Sprint(name, " ", e.Task.State))
	case *diego.TaskChangedEvent:
		f.lines = append(f.lines,
			strings.TrimSpace(fmt.Sprint(name, " ", e.After.State, " ", e.After.CellId, e.After.FailureReason)))
	default:
		f.lines = append(f.lines, name)
	}
}

func fromInfo(e *diego.ActualLRPInstanceChangedEvent, i *diego.ActualLRPInfo) *diego.ActualLRP {
	a := &diego.ActualLRP{
		ActualLrpKey:         e.ActualLrpKey,
		ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{},
		ActualLrpNetInfo:     i.ActualLrpNetInfo,
		CrashCount:           i.CrashCount,
		CrashReason:          i.CrashReason,
		State:                i.State,
		PlacementError:       i.PlacementError,
		Since:                i.Since,
		ModificationTag:      i.ModificationTag,
		Presence:             i.Presence,
		Routable:             i.Routable,
		AvailabilityZone:     i.AvailabilityZone,
	}
	if a.State == "CLAIMED" || a.State == "RUNNING" {
		a.ActualLrpInstanceKey = e.ActualLrpInstanceKey
	}
	return a
}

func index(key *diego.ActualLRPKey) string { return fmt.Sprint(key.ProcessGuid, "/", key.Index) }

func (f *follower) fold(before, after *diego.ActualLRP) {
	switch {
	case before == nil:
		f.lines = append(f.lines, "created "+brief(after))
	case after == nil:
		f.lines = append(f.lines, "removed "+brief(before))
	default:
		f.lines = append(f.lines, "changed "+brief(after))
	}
	if f.filtered {
		return
	}
	if before != nil {
		known := len(f.records)
		f.records = slices.DeleteFunc(f.records, func(a *diego.ActualLRP) bool {
			if before.State == "CLAIMED" && after.GetState() == "RUNNING" { // A takeover names only the new holder.
				a = proto.CloneOf(a)
				a.ActualLrpInstanceKey = before.ActualLrpInstanceKey
			}
			return proto.Equal(a, before)
		})
		if len(f.records) != known-1 {
			f.w.t.Errorf("an event starts from %v, which the earlier ones did not leave:\n%s",
				before, strings.Join(f.lines, "\n"))
		}
	}
	if after != nil {
		f.records = append(f.records, after)
	}
	running := f.running()
	for key := range f.wasRunning {
		f.stopped[key] = f.stopped[key] || !running[key]
	}
}

func (f *follower) running() map[string]bool {
	running := map[string]bool{}
	for _, a := range f.records {
		if a.State == "RUNNING" {
			running[index(a.ActualLrpKey)] = true
		}
	}
	return running
}

// saw checks the events since the last check.
func (f *follower) saw(want ...string) {
	f.w.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.w.equal(f.lines, want...)
	f.lines = nil
}

// agrees checks that the events fold to these records.
func (f *follower) agrees(listed []*diego.ActualLRP) {
	f.w.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	byName := func(records []*diego.ActualLRP) map[string][]*diego.ActualLRP {
		named := map[string][]*diego.ActualLRP{}
		for _, a := range records {
			named[brief(a)] = append(named[brief(a)], a)
		}
		return named
	}
	want := byName(listed)
	got := byName(f.records)
	if !maps.EqualFunc(want, got,
		func(a, b []*diego.ActualLRP) bool { return len(a) == len(b) && proto.Equal(a[0], b[0]) }) {
		f.w.t.Fatalf("-listing +events:\n%s\n%s",
			cmp.Diff(want, got, protocmp.Transform()), strings.Join(f.lines, "\n"))
	}
}

// hadNoGap checks that each index which ran at the last such check, and runs now, ran throughout.
func (f *follower) hadNoGap() {
	f.w.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wasRunning = f.running()
	for key := range f.wasRunning {
		if f.stopped[key] {
			f.w.t.Fatalf("%s seemed to stop running:\n%s", key, strings.Join(f.lines, "\n"))
		}
	}
	clear(f.stopped)
}

func (f *follower) hasEnded() bool {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ended
}
