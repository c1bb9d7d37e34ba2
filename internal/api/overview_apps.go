package api

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

func (o *overview) GetSummary(ctx context.Context, _ *apiv1.GetSummaryRequest) (*apiv1.GetSummaryResponse, error) {
	d, token := o.current(), callerOf(ctx).token
	response := &apiv1.GetSummaryResponse{Time: timestamppb.Now(), Apps: map[string]int32{}, Cells: map[string]int32{}}
	for _, app := range d.apps {
		if view := app.App; control.Reaches(token, view.Name) {
			response.Apps[apiv1.AppState_name[int32(view.State)]]++
			response.Instances += view.Instances
			response.Ready += min(view.Ready, view.Instances)
		}
	}
	for cell := range d.at.Cells() {
		view := cellView(cell, d.at.Load(cell.Name))
		response.Cells[apiv1.CellState_name[int32(view.State)]]++
		if view.State == apiv1.CellState_CELL_STATE_UP {
			response.Memory += view.Memory
			response.MemoryReserved += view.MemoryReserved
		}
	}
	for op := range d.at.RunningOperations() {
		if control.Reaches(token, op.App) {
			response.RunningOperations++
		}
	}
	for range d.waits(token) {
		response.Waits++
	}
	return response, nil
}

func (o *overview) FindApps(ctx context.Context, r *apiv1.FindAppsRequest) (*apiv1.FindAppsResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	token, response := callerOf(ctx).token, new(apiv1.FindAppsResponse)
	for _, app := range o.current().apps {
		texts := func() []string {
			texts := []string{app.App.Name, app.App.Kind}
			for _, route := range app.App.Routes {
				texts = append(texts, route.Text())
			}
			return texts
		}
		if control.Reaches(token, app.App.Name) && cmp.Or(r.State, app.App.State) == app.App.State && page.takes(texts) {
			response.Apps = append(response.Apps, app.AppSummary)
		}
	}
	response.Total = page.total
	return response, nil
}

func (o *overview) GetApp(ctx context.Context, r *apiv1.GetAppRequest) (*apiv1.GetAppResponse, error) {
	s := o.writer.Snapshot()
	app, err := control.FindAppFor(s, callerOf(ctx).token, r.App)
	if err != nil {
		return nil, err
	}
	var summary appDigest
	known := o.current().apps
	if i, found := slices.BinarySearchFunc(known, r.App, func(d appDigest, name string) int { return strings.Compare(d.App.Name, name) }); found {
		summary = known[i]
	} else {
		summary = o.summarise(s, app, time.Now()) // It is newer than the digest.
	}
	target, _ := control.RollbackTarget(s, app, 0) // There may be none.
	response := &apiv1.GetAppResponse{Summary: summary.AppSummary, LastCrash: crashView(summary.crash), RollbackTo: target.GetNumber()}
	for revision := range s.Revisions(app.Name) {
		view, spec := revisionView(app, revision), revision.Spec
		view.Spec = nil
		runs := cmp.Or(spec.GetImage().GetName(), spec.GetCommand().GetShell(), strings.Join(spec.GetCommand().GetArgs(), " "))
		response.Revisions = append(response.Revisions, &apiv1.RevisionSummary{Revision: view, Runs: cut(runs, maxReasonBytes)})
	}
	slices.Reverse(response.Revisions)
	if ops := slices.Collect(s.OperationsOf(app.Name)); len(ops) > 0 {
		response.LastOperation = briefView(ops[len(ops)-1])
	}
	return response, nil
}

// waits yields what a token's operations, apps and tasks wait for. An app's own operation waits for what it does.
func (d digest) waits(token *model.Token) iter.Seq[*apiv1.Wait] {
	return func(yield func(*apiv1.Wait) bool) {
		for op := range d.at.RunningOperations() {
			if op.App == "" && len(op.Waiting) > 0 && control.Reaches(token, "") && !yield(&apiv1.Wait{Operation: briefView(op), Waiting: op.Waiting}) {
				return
			}
		}
		for _, app := range d.apps {
			if len(app.Waiting) > 0 && control.Reaches(token, app.App.Name) && !yield(&apiv1.Wait{App: app.App.Name, Waiting: app.Waiting}) {
				return
			}
		}
		for _, task := range d.tasks {
			if control.Reaches(token, task.App) && !yield(task) {
				return
			}
		}
	}
}

func (o *overview) FindWaits(ctx context.Context, r *apiv1.FindWaitsRequest) (*apiv1.FindWaitsResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	d, response := o.current(), new(apiv1.FindWaitsResponse)
	for wait := range d.waits(callerOf(ctx).token) {
		if !page.takes(func() []string {
			return append([]string{wait.App, wait.Task, wait.Operation.GetCell()}, wait.Waiting...)
		}) {
			continue
		}
		if wait.Task == "" && wait.App != "" {
			for op := range d.at.OperationsOf(wait.App) {
				if op.Running() {
					wait.Operation = briefView(op)
				}
			}
		}
		response.Waits = append(response.Waits, wait)
	}
	response.Total = page.total
	return response, nil
}

// briefView is an operation as a row of a list.
func briefView(op *model.Operation) *apiv1.Operation {
	view := operationView(op)
	view.Output = nil
	return view
}

func (o *overview) FindOperations(ctx context.Context, r *apiv1.FindOperationsRequest) (*apiv1.FindOperationsResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	token, response := callerOf(ctx).token, new(apiv1.FindOperationsResponse)
	for _, op := range operationsInOrder(o.writer.Snapshot()) {
		texts := func() []string {
			return []string{strconv.FormatUint(op.Id, 10), op.Kind.Word(), op.State.Word(), op.App, op.Cell, op.Actor.GetName()}
		}
		if control.Reaches(token, op.App) && (r.App == "" || slices.Contains(op.Apps, r.App)) && cmp.Or(r.Cell, op.Cell) == op.Cell && page.takes(texts) {
			response.Operations = append(response.Operations, briefView(op))
		}
	}
	response.Total = page.total
	return response, nil
}

func operationsInOrder(s *state.Snapshot) []*model.Operation {
	all := make([]*model.Operation, 0, s.Count(state.KindOperation))
	for op := range s.Operations() {
		if !op.Running() {
			all = append(all, op)
		}
	}
	all = slices.AppendSeq(all, s.RunningOperations())
	slices.Reverse(all)
	return all
}
