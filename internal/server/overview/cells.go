package overview

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/state"
)

// namedShares is how many of a cell's apps its summary names.
const namedShares = 4

func noCell(name string) error {
	return refusal.NotFound("there is no cell named %s", model.Quote(name))
}

// FindCells lists a page of the cells, each with the apps that have the most instances on it.
func (o *Service) FindCells(ctx context.Context, r *apiv1.FindCellsRequest) (*apiv1.FindCellsResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	s := o.writer.Snapshot()
	response := new(apiv1.FindCellsResponse)
	cells := s.Cells()
	if r.Cell != "" {
		if s.Cell(r.Cell) == nil {
			return nil, noCell(r.Cell)
		}
		cells = slices.Values([]*model.Cell{s.Cell(r.Cell)})
	}
	for cell := range cells {
		if r.State != apiv1.CellState_CELL_STATE_UNSPECIFIED && views.Cell(cell, s.Load(cell.Name)).State != r.State {
			continue
		}
		if page.include(func() []string { return append([]string{cell.Name, cell.Ip, cell.Zone}, cell.Tags...) }) {
			response.Cells = append(response.Cells, &apiv1.CellSummary{
				Cell: views.Cell(cell, s.Load(cell.Name)), Apps: sharesOf(s, cell.Name, o.tokenOf(ctx)),
			})
		}
	}
	response.Total = page.total
	return response, nil
}

func sharesOf(s *state.Snapshot, cell string, token *model.Token) *apiv1.Shares {
	var all []*apiv1.Share
	for slot := range s.SlotsOn(cell) {
		if !auth.Reaches(token, slot.App) {
			continue
		}
		if len(all) == 0 || all[len(all)-1].App != slot.App {
			all = append(all, &apiv1.Share{App: slot.App})
		}
		for _, instance := range slot.Instances() {
			if instance.Cell == cell {
				all[len(all)-1].Count++
			}
		}
	}
	slices.SortFunc(all, func(a, b *apiv1.Share) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.App, b.App))
	})
	named := min(len(all), namedShares)
	return &apiv1.Shares{Largest: all[:named], OtherApps: int32(len(all) - named)}
}
