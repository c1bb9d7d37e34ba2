package overview

import (
	"context"
	"iter"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// FindInstances lists a page of an app's or a cell's instances, with the orphans last.
func (o *Service) FindInstances(
	ctx context.Context, r *apiv1.FindInstancesRequest,
) (*apiv1.FindInstancesResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	s := o.writer.Snapshot()
	token := o.tokenOf(ctx)
	response := new(apiv1.FindInstancesResponse)
	slots, err := o.slotsFor(s, token, r)
	if err != nil {
		return nil, err
	}
	var onPage []*model.Instance
	for slot := range slots {
		if !auth.Reaches(token, slot.App) {
			continue
		}
		for role, instance := range slot.Instances() {
			texts := func() []string {
				return []string{
					slot.Name(), instance.Id, instance.Cell, instance.Ip,
					phaseWord(role, instance, s.Cell(instance.Cell)),
				}
			}
			if matches(r.Cell, instance.Cell) && page.include(texts) {
				onPage = append(onPage, instance)
				response.Instances = append(response.Instances,
					views.Instance(s, s.App(slot.App), slot, role, instance))
			}
		}
	}
	if r.Usage {
		usage := o.usageOf(ctx, onPage)
		for _, view := range response.Instances {
			view.Usage = usage[view.Id]
		}
	}
	for _, orphan := range views.AppendOrphans(nil, s, views.AppFilter(token, r.App)) {
		texts := func() []string { return []string{orphan.App, orphan.Id, orphan.Cell, "unknown"} }
		if matches(r.Cell, orphan.Cell) && page.include(texts) {
			response.Instances = append(response.Instances, orphan)
		}
	}
	response.Total = page.total
	return response, nil
}

func (o *Service) slotsFor(
	s *state.Snapshot, token *model.Token, r *apiv1.FindInstancesRequest,
) (iter.Seq[*model.Slot], error) {
	switch {
	case (r.App == "") == (r.Cell == ""):
		return nil, refusal.Invalid("name either an app or a cell")
	case r.App != "":
		app, err := lookup.AppFor(s, token, r.App)
		return o.control.Slots(s, app), err
	case s.Cell(r.Cell) == nil:
		return nil, noCell(r.Cell)
	default:
		return s.SlotsOn(r.Cell), nil
	}
}

// phaseWord is what the dashboard calls an instance's phase, so that a filter finds what the page shows.
func phaseWord(role model.Role, instance *model.Instance, cell *model.Cell) string {
	ready := model.KnownReady(instance.Ready, role, cell)
	switch {
	case role == model.Role_ROLE_RETIRING || role == model.Role_ROLE_SUSPECT:
		return role.Word()
	case ready && role == model.Role_ROLE_OUTGOING:
		return "serving outgoing"
	case ready:
		return "serving"
	case instance.State == model.State_STATE_RUNNING:
		return "not ready"
	default:
		return instance.State.Word()
	}
}
