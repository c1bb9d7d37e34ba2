package cell

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// hostsFile resolves the members' names for a process on the cell that has this IP.
func hostsFile(roster *apiv1.Roster, cell netip.Addr) []byte {
	text := []byte("127.0.0.1 localhost\n")
	for _, peer := range slices.Concat(roster.GetPeers(), roster.GetCompanion().GetPeers()) {
		for _, name := range slices.Sorted(slices.Values(peer.GetDirectNames())) {
			if peer.GetIp() != "" {
				text = fmt.Appendln(text, peer.GetIp(), name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(peer.GetProxiedNames())) {
			text = fmt.Appendln(text, model.ProxyIP(cell), name)
		}
	}
	return text
}

// rosterFor gives the members' addresses as an instance reaches them.
func (a *agent) rosterFor(n note, roster *apiv1.Roster) *apiv1.Roster {
	if !n.contained() || a.containers == nil {
		return roster
	}
	roster = proto.CloneOf(roster)
	for _, peer := range slices.Concat(roster.GetPeers(), roster.GetCompanion().GetPeers()) {
		if ip, err := netip.ParseAddr(peer.GetIp()); err == nil {
			peer.Ip = a.containers.SeenAs(ip).String()
		}
	}
	return roster
}

func membersFile(roster *apiv1.Roster) []byte {
	text, _ := json.MarshalIndent(listed(roster), "", "  ") //nolint:errchkjson // Strings and integers always encode.
	return append(text, '\n')
}

func listed(roster *apiv1.Roster) *model.Roster {
	list := &model.Roster{App: roster.GetApp(), Instances: roster.GetInstances(), Members: []model.Peer{}}
	for _, peer := range roster.GetPeers() {
		extra := map[string]int32{}
		maps.Copy(extra, peer.GetPorts())
		delete(extra, "")
		list.Members = append(list.Members, model.Peer{
			Index:      peer.GetIndex(),
			Address:    peer.GetAddress(),
			IP:         peer.GetIp(),
			Port:       peer.GetPorts()[""],
			ExtraPorts: extra,
		})
	}
	if companion := roster.GetCompanion(); companion != nil {
		list.Companion = listed(companion)
	}
	return list
}

func rosterOf(message *apiv1.WatchCellResponse, app string) *apiv1.Roster {
	for _, roster := range message.GetRosters() {
		if roster.GetApp() == app {
			return roster
		}
	}
	return nil
}

// tellRosters needs a.mu.
func (a *agent) tellRosters(message *apiv1.WatchCellResponse) {
	if len(message.GetRosters()) == 0 {
		return
	}
	for _, in := range a.instances {
		if roster := rosterOf(message, in.App); roster != nil {
			o := in.ordered()
			o.roster = roster
			in.tell(o)
		}
	}
}
