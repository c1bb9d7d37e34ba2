package bbs

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/state"
)

// actualFilter selects actual LRPs. A zero field selects all.
type actualFilter struct {
	domain, cell string
	guids        []string
	index        *int32
}

func (f actualFilter) passes(a *diego.ActualLRP) bool {
	return a != nil && matches(f.domain, a.ActualLrpKey.GetDomain()) && matches(f.cell, cellID(a)) &&
		(f.index == nil || *f.index == a.ActualLrpKey.GetIndex())
}

// matches applies one field of a filter, which lets everything pass if it is empty.
func matches(filter, value string) bool { return filter == "" || filter == value }

// list uses the narrowest index that the filter allows. External records are the stored ones, not copies.
func (f actualFilter) list(s *state.Snapshot) []*diego.ActualLRP {
	var found []*diego.ActualLRP
	keep := func(candidates actuals) {
		for _, a := range candidates.all() {
			if f.passes(a) {
				found = append(found, a)
			}
		}
	}
	own := ownSlots{view: &view{snapshot: s}}
	switch {
	case len(f.guids) > 0:
		for _, guid := range distinct(f.guids) {
			if f.index != nil {
				keep(externalActuals(records.Slot(s, guid, *f.index)))
				keep(own.actuals(s.Slot(guid, *f.index)))
				continue
			}
			each(records.SlotsOf(s, guid), externalActuals, keep)
			each(s.Slots(guid), own.actuals, keep)
		}
	case f.cell != "":
		each(records.SlotsOn(s, f.cell), externalActuals, keep)
		each(s.SlotsOn(f.cell), own.actuals, keep)
	default:
		each(records.Slots.List(s, ""), externalActuals, keep)
		each(allOwnSlots(s), own.actuals, keep)
	}
	return found
}

func allOwnSlots(s *state.Snapshot) iter.Seq[*model.Slot] {
	return func(yield func(*model.Slot) bool) {
		if s.Count(state.KindSlot) == 0 {
			return
		}
		for app := range s.Apps() {
			for slot := range s.Slots(app.Name) {
				if !yield(slot) {
					return
				}
			}
		}
	}
}

func each[S any](slots iter.Seq[S], show func(S) actuals, keep func(actuals)) {
	for slot := range slots {
		keep(show(slot))
	}
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (f actualFilter) groups(s *state.Snapshot) []*diego.ActualLRPGroup {
	var indices []actuals
	at := map[slotKey]int{}
	for _, a := range f.list(s) {
		key := keyOf(a.ActualLrpKey)
		i, seen := at[key]
		if !seen {
			i = len(indices)
			at[key] = i
			indices = append(indices, actuals{})
		}
		switch a.Presence {
		case diego.ActualLRP_ORDINARY:
			indices[i].ordinary = a
		case diego.ActualLRP_EVACUATING:
			indices[i].evacuating = a
		case diego.ActualLRP_SUSPECT:
			indices[i].suspect = a
		}
	}
	groups := make([]*diego.ActualLRPGroup, len(indices))
	for i, index := range indices {
		groups[i] = index.group()
	}
	return groups
}

// listing stands for a response with actual LRPs, which is sent from the parts of its encoding.
type listing struct {
	proto.Message
	// Each part is good only until the next.
	parts iter.Seq[[]byte]
}

func listingOf(found []*diego.ActualLRP) listing {
	return listing{parts: func(yield func([]byte) bool) {
		var part []byte
		for _, a := range found {
			part = a.AppendListed(part[:0])
			if !yield(part) {
				return
			}
		}
	}}
}

// listAll gives what an empty filter lists. The external records are encoded already.
func listAll(s *state.Snapshot) listing {
	return listing{parts: func(yield func([]byte) bool) {
		for part := range records.Listing(s) {
			if !yield(part) {
				return
			}
		}
		own := ownSlots{view: &view{snapshot: s}}
		for slot := range allOwnSlots(s) {
			a := own.actuals(slot)
			if !yield((&diego.Slot{Ordinary: a.ordinary, Evacuating: a.evacuating, Suspect: a.suspect}).Listed()) {
				return
			}
		}
	}}
}

func listActuals(s *state.Snapshot, r *diego.ActualLRPsRequest) (listing, error) {
	if proto.Size(r) == 0 {
		return listAll(s), nil
	}
	filter := actualFilter{domain: r.Domain, cell: r.CellId, index: r.Index}
	if r.ProcessGuid != "" {
		filter.guids = []string{r.ProcessGuid}
	}
	return listingOf(filter.list(s)), nil
}

func listActualsOf(s *state.Snapshot, r *diego.ActualLRPsByProcessGuidsRequest) (listing, error) {
	return listingOf(actualFilter{guids: r.ProcessGuids}.list(s)), nil
}

func listGroups(s *state.Snapshot, r *diego.ActualLRPGroupsRequest) (*diego.ActualLRPGroupsResponse, error) {
	filter := actualFilter{domain: r.Domain, cell: r.CellId}
	return &diego.ActualLRPGroupsResponse{ActualLrpGroups: filter.groups(s)}, nil
}

func listGroupsOf(
	s *state.Snapshot, r *diego.ActualLRPGroupsByProcessGuidRequest,
) (*diego.ActualLRPGroupsResponse, error) {
	filter := actualFilter{guids: []string{r.ProcessGuid}}
	return &diego.ActualLRPGroupsResponse{ActualLrpGroups: filter.groups(s)}, nil
}

func getGroup(
	s *state.Snapshot, r *diego.ActualLRPGroupByProcessGuidAndIndexRequest,
) (*diego.ActualLRPGroupResponse, error) {
	groups := actualFilter{guids: []string{r.ProcessGuid}, index: &r.Index}.groups(s)
	if len(groups) == 0 {
		return nil, refuse(diego.Error_ResourceNotFound, "index %d of %.200q has no actual LRP", r.Index, r.ProcessGuid)
	}
	return &diego.ActualLRPGroupResponse{ActualLrpGroup: groups[0]}, nil
}
