package bbs

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/state"
)

// selectDesired shows each desired LRP that passes the request's filters.
func selectDesired[Shown any](
	s *state.Snapshot, r *diego.DesiredLRPsRequest, show func(*diego.DesiredLRP) Shown,
) []Shown {
	var found []Shown
	prefixes := newPrefixSet(r.AppGuids)
	keep := func(d *diego.DesiredLRP) {
		if d != nil && matches(r.Domain, d.Domain) && (len(prefixes) == 0 || prefixes.matches(d.ProcessGuid)) {
			found = append(found, show(d))
		}
	}
	v := &view{snapshot: s}
	if len(r.ProcessGuids) > 0 {
		for _, guid := range distinct(r.ProcessGuids) {
			keep(v.desired(guid))
		}
		return found
	}
	for desired := range records.Desired.List(s, "") {
		keep(desired)
	}
	for app := range s.Apps() {
		if native(app) {
			keep(v.desired(app.Name))
		}
	}
	return found
}

// prefixSet is sorted, and none of its members starts with another.
type prefixSet []string

func newPrefixSet(prefixes []string) prefixSet {
	var set prefixSet
	for _, prefix := range distinct(prefixes) {
		if !set.matches(prefix) {
			set = append(set, prefix)
		}
	}
	return set
}

func (p prefixSet) matches(name string) bool {
	i, found := slices.BinarySearch(p, name)
	return found || i > 0 && strings.HasPrefix(name, p[i-1])
}

func findDesired(s *state.Snapshot, guid string) (*diego.DesiredLRP, error) {
	if desired := (&view{snapshot: s}).desired(guid); desired != nil {
		return desired, nil
	}
	return nil, notDesired(guid)
}

func (v versioned) listDesired(s *state.Snapshot, r *diego.DesiredLRPsRequest) (*diego.DesiredLRPsResponse, error) {
	show := func(d *diego.DesiredLRP) *diego.DesiredLRP { return d.Downgrade(v.version) }
	return &diego.DesiredLRPsResponse{DesiredLrps: selectDesired(s, r, show)}, nil
}

func (v versioned) getDesired(
	s *state.Snapshot, r *diego.DesiredLRPByProcessGuidRequest,
) (*diego.DesiredLRPResponse, error) {
	desired, err := findDesired(s, r.ProcessGuid)
	if err != nil {
		return nil, err
	}
	return &diego.DesiredLRPResponse{DesiredLrp: desired.Downgrade(v.version)}, nil
}

func listRoutingInfos(s *state.Snapshot, r *diego.DesiredLRPsRequest) (*diego.DesiredLRPsResponse, error) {
	return &diego.DesiredLRPsResponse{
		DesiredLrps: selectDesired(s, r, (*diego.DesiredLRP).RoutingInfo),
	}, nil
}

func listSchedulingInfos(
	s *state.Snapshot, r *diego.DesiredLRPsRequest,
) (*diego.DesiredLRPSchedulingInfosResponse, error) {
	infos := selectDesired(s, r, (*diego.DesiredLRP).SchedulingInfo)
	return &diego.DesiredLRPSchedulingInfosResponse{DesiredLrpSchedulingInfos: infos}, nil
}

func getSchedulingInfo(
	s *state.Snapshot, r *diego.DesiredLRPByProcessGuidRequest,
) (*diego.DesiredLRPSchedulingInfoByProcessGuidResponse, error) {
	desired, err := findDesired(s, r.ProcessGuid)
	if err != nil {
		return nil, err
	}
	return &diego.DesiredLRPSchedulingInfoByProcessGuidResponse{DesiredLrpSchedulingInfo: desired.SchedulingInfo()}, nil
}
