package cell

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/model"
)

// hostsFile resolves the members' names for a process on the cell that has this IP.
func hostsFile(roster *apiv1.Roster, cell netip.Addr) []byte {
	text := []byte("127.0.0.1 localhost\n")
	for _, peer := range roster.GetPeers() {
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

func membersFile(roster *apiv1.Roster) []byte {
	type member struct {
		Index      int32            `json:"index"`
		Address    string           `json:"address"`
		IP         string           `json:"ip"`
		Port       int32            `json:"port"`
		ExtraPorts map[string]int32 `json:"extra_ports"`
	}
	members := []member{}
	for _, peer := range roster.GetPeers() {
		extra := map[string]int32{}
		maps.Copy(extra, peer.GetPorts())
		delete(extra, "")
		members = append(members, member{peer.GetIndex(), peer.GetAddress(), peer.GetIp(), peer.GetPorts()[""], extra})
	}
	text, _ := json.MarshalIndent(struct { //nolint:errchkjson // Strings and integers always encode.
		App       string   `json:"app"`
		Instances int32    `json:"instances"`
		Members   []member `json:"members"`
	}{roster.GetApp(), roster.GetInstances(), members}, "", "  ")
	return append(text, '\n')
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
