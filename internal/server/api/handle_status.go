package api

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/secrets"
	"github.com/belay-run/belay/internal/server/state"
)

// appsFor lists the apps that a token reaches.
func appsFor(s *state.Snapshot, token *model.Token) []*model.App {
	return slices.DeleteFunc(slices.Collect(s.Apps()), func(app *model.App) bool {
		return !auth.Reaches(token, app.Name)
	})
}

// appOrAll is the app of a name, or for no name all that the token reaches.
func appOrAll(s *state.Snapshot, token *model.Token, name string) ([]*model.App, error) {
	if name == "" {
		return appsFor(s, token), nil
	}
	app, err := lookup.AppFor(s, token, name)
	return []*model.App{app}, err
}

func (s *service) ListApps(ctx context.Context, _ *apiv1.ListAppsRequest) (*apiv1.ListAppsResponse, error) {
	snapshot, response := s.writer.Snapshot(), new(apiv1.ListAppsResponse)
	for _, app := range appsFor(snapshot, tokenOf(ctx)) {
		response.Apps = append(response.Apps, views.App(s.control, snapshot, app))
	}
	return response, nil
}

func (s *service) GetStatus(ctx context.Context, r *apiv1.GetStatusRequest) (*apiv1.GetStatusResponse, error) {
	snapshot := s.writer.Snapshot()
	app, err := lookup.AppFor(snapshot, tokenOf(ctx), r.App)
	if err != nil {
		return nil, err
	}
	response := &apiv1.GetStatusResponse{
		App:          views.App(s.control, snapshot, app),
		Instances:    views.AppendInstances(nil, s.control, snapshot, app),
		Waiting:      s.control.Waiting(snapshot, app),
		Stateful:     views.Stateful(s.control, snapshot, app, maySeeValues(tokenOf(ctx))),
		OldSecrets:   views.OldSecrets(secrets.Stale(snapshot, app)),
		LastCrash:    views.LastCrash(snapshot, app.Name),
		LastKill:     views.Kill(app.LastKill),
		Certificates: views.Certificates(s.control, snapshot, app),
		Jobs:         views.Jobs(snapshot, app),
		Release:      views.Task(tasks.NewestRelease(snapshot, app.Name)),
	}

	var ended *model.Operation
	for op := range snapshot.OperationsOf(app.Name) {
		if op.Running() {
			response.Operations = append(response.Operations, views.Operation(op))
		} else if !op.FinishedAt.AsTime().Before(ended.GetFinishedAt().AsTime()) {
			ended = op
		}
	}
	if ended != nil {
		response.Operations = slices.Insert(response.Operations, 0, views.Operation(ended))
	}
	return response, nil
}

func (s *service) ListInstances(
	ctx context.Context, r *apiv1.ListInstancesRequest,
) (*apiv1.ListInstancesResponse, error) {
	snapshot := s.writer.Snapshot()
	apps, err := appOrAll(snapshot, tokenOf(ctx), r.App)
	var usage map[string]*apiv1.Usage
	if err == nil && r.Usage {
		// The list is read afterwards, so that it is no older for the wait.
		usage = s.usageOf(ctx, snapshot, apps...)
		snapshot = s.writer.Snapshot()
		apps, err = appOrAll(snapshot, tokenOf(ctx), r.App)
	}
	if err != nil {
		return nil, err
	}
	response := &apiv1.ListInstancesResponse{EventSeq: snapshot.Head.EventSeq}
	for _, app := range apps {
		response.Instances = views.AppendInstances(response.Instances, s.control, snapshot, app)
	}
	for _, view := range response.Instances {
		view.Usage = usage[view.Id]
	}
	response.Instances = views.AppendOrphans(response.Instances, snapshot, views.AppFilter(tokenOf(ctx), r.App))
	return response, nil
}

func (s *service) ListRevisions(
	ctx context.Context, r *apiv1.ListRevisionsRequest,
) (*apiv1.ListRevisionsResponse, error) {
	snapshot := s.writer.Snapshot()
	app, err := lookup.AppFor(snapshot, tokenOf(ctx), r.App)
	if err != nil {
		return nil, err
	}
	response, redactor := new(apiv1.ListRevisionsResponse), views.Redactor{}
	for revision := range snapshot.Revisions(app.Name) {
		view := views.Revision(app, revision)
		if !maySeeValues(tokenOf(ctx)) {
			view.Spec = redactor.Spec(view.Spec)
		}
		response.Revisions = append(response.Revisions, view)
	}
	return response, nil
}

func (s *service) ListCells(context.Context, *apiv1.ListCellsRequest) (*apiv1.ListCellsResponse, error) {
	snapshot, response := s.writer.Snapshot(), new(apiv1.ListCellsResponse)
	for cell := range snapshot.Cells() {
		response.Cells = append(response.Cells, views.Cell(cell, snapshot.Load(cell.Name)))
	}
	return response, nil
}
