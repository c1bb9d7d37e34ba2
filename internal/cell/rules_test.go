package cell

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

func TestHealthFollowsChecksAndTime(t *testing.T) {
	twice := &model.Probe{Failures: 2}
	checkReady := func(problem string) func(health) health {
		return func(h health) health { return h.afterReady(probe.Result{Problem: problem}, twice) }
	}
	checkLive := func(problem string) func(health) health {
		return func(h health) health { return h.afterLive(problem, twice) }
	}
	age := func(age time.Duration) func(health) health {
		return func(h health) health {
			h, _ = h.atAge(age, time.Minute)
			return h
		}
	}
	type step struct {
		do   func(health) health
		want string
	}
	for name, steps := range map[string][]step{
		"a quick start": {
			{checkReady("refused"), "UNSPECIFIED"},
			{checkReady("refused"), "UNSPECIFIED"},
			{age(999 * time.Millisecond), "UNSPECIFIED"},
			{checkReady(""), "READY"},
			{checkReady("503"), "READY"},
			{checkReady(""), "READY"},
			{checkReady("503"), "READY"},
			{checkReady("503"), "NOT_READY 503"},
			{age(time.Hour), "NOT_READY 503"},
			{checkReady(""), "READY"},
			{checkLive("500"), "READY"},
			{checkLive(""), "READY"},
			{checkLive("500"), "READY"},
			{checkLive("500"), "NOT_LIVE failed its liveness probe: 500"},
			{checkReady(""), "NOT_LIVE failed its liveness probe: 500"},
		},
		"no start": {
			{age(time.Second), "NOT_READY its ready probe has not answered"},
			{checkReady("503"), "NOT_READY 503"},
			{age(time.Minute), "START_TIMEOUT was not ready within 1m0s: 503"},
			{checkReady(""), "START_TIMEOUT was not ready within 1m0s: 503"},
		},
	} {
		var h health
		for i, step := range steps {
			h = step.do(h)
			got := strings.TrimSpace(strings.TrimPrefix(h.Condition.String(), "CONDITION_") + " " + h.Reason)
			if got != step.want {
				t.Errorf("%s, step %d: got %q, want %q", name, i, got, step.want)
			}
		}
	}
}

func TestOnlyALaterPointOfTheSameHistoryStops(t *testing.T) {
	n := savedState{History: "a", Seq: 5}
	for _, c := range []struct {
		order desiredState
		want  bool
	}{
		{desiredState{}, false},
		{desiredState{position: &apiv1.Position{History: "a", Seq: 6}}, true},
		{desiredState{position: &apiv1.Position{History: "a", Seq: 4}}, false},
		{desiredState{position: &apiv1.Position{History: "b", Seq: 6}}, false},
		{desiredState{position: &apiv1.Position{History: "a", Seq: 6}, assignment: &apiv1.Assignment{}}, false},
		{desiredState{position: &apiv1.Position{History: "b"}, assignment: &apiv1.Assignment{Released: true}}, true},
	} {
		if got := c.order.allowsStop(n); got != c.want {
			t.Errorf("%v: got %v", c.order, got)
		}
	}
}

func TestLargeReportsLoseOutputFirst(t *testing.T) {
	crash := &apiv1.InstanceReport{
		Id:     "id",
		Reason: "exited with code 1",
		Output: []string{strings.Repeat("x", maxOutput)},
	}
	fitted := fitReports(slices.Repeat([]*apiv1.InstanceReport{crash}, 2000), maxRequest)
	if size := proto.Size(&apiv1.ReportCellRequest{Instances: fitted}); size > maxRequest || len(fitted) != 2000 {
		t.Fatalf("%d reports take %d bytes", len(fitted), size)
	}
	first, last := fitted[0], fitted[1999]
	if first.GetReason() == "" || first.GetOutput() != nil || last.GetOutput() == nil {
		t.Errorf("the first is %v, and the last has %d lines", first, len(last.GetOutput()))
	}
	if few := fitReports(fitted, 80); len(few) != 10 {
		t.Errorf("%d reports in 80 bytes", len(few))
	}
}

func TestAnswerToAnOlderReportDoesNotCount(t *testing.T) {
	r := newReports()
	r.set(&apiv1.InstanceReport{Id: "a", Condition: apiv1.Condition_CONDITION_READY})
	sent := r.pending()
	stored := r.set(&apiv1.InstanceReport{Id: "a", Condition: apiv1.Condition_CONDITION_EXITED})
	r.acknowledge(sent)
	sent = r.pending()
	if len(sent) != 1 || sent[0].GetCondition() != apiv1.Condition_CONDITION_EXITED {
		t.Fatalf("pending: %v", sent)
	}
	r.acknowledge(sent)
	<-stored
	if left := r.pending(); len(left) > 0 {
		t.Errorf("pending: %v", left)
	}
}

func TestAnAdoptedTaskCountsForItsAppWithNoServer(t *testing.T) {
	dir, err := openFolder(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	a := &agent{
		Config:    Config{Log: slog.New(slog.DiscardHandler)},
		folder:    dir,
		filter:    new(portFilter),
		instances: map[string]*instance{},
	}
	for _, app := range []string{"web", ""} {
		n := savedState{Task: true, Setting: process.Setting{Dir: "/"}, Variables: map[string]string{"BELAY_APP": app}}
		if err := jsonfile.Write(dir.state("run"), n); err != nil {
			t.Fatal(err)
		}
		in := a.newInstance(logs.Source{App: "the-output-of-run", Instance: "run"})
		in.restore(keeper.Record{})
		if in.countsFor != app {
			t.Errorf("it counts for %q, want %q", in.countsFor, app)
		}
	}
}

func TestAnotherKeeperIsReportedWithNoWordOfContainers(t *testing.T) {
	var log bytes.Buffer
	a := &agent{keeper: new(keeper.Client), filter: new(portFilter), reports: newReports()}
	a.Log = slog.New(slog.NewTextHandler(&log, nil))
	a.updateAbilities(t.Context())
	last := a.abilities.Load()
	last.OldKeeper = !last.OldKeeper

	a.updateAbilities(t.Context())
	if a.abilities.Load() == last || len(a.reports.wake) == 0 {
		t.Error("the server would not be told")
	}
	if log.Len() > 0 {
		t.Errorf("it logged %s", &log)
	}
}
