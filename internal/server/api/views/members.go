package views

import (
	"cmp"
	"net"
	"strconv"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// AdvertisedAddress is the host and port by which a member of a revision is known to its peers.
func AdvertisedAddress(s *state.Snapshot, slot *model.Slot, revision, own int32) string {
	e := s.Revision(slot.App, revision).GetSpec().Advertised(slot.App, slot.Index)
	return net.JoinHostPort(e.Name, strconv.Itoa(int(cmp.Or(s.Endpoint(e).GetPort(), own))))
}

// Peer is nil for a slot that has no volume.
func Peer(s *state.Snapshot, slot *model.Slot) *apiv1.Peer {
	volume := s.Volume(slot.GetMember().GetCell(), slot.GetMember().GetVolume())
	if volume.GetPorts()[""] == 0 {
		return nil
	}
	instance := cmp.Or(slot.OnVolume(), slot.Current)
	return &apiv1.Peer{
		Index: slot.Index, Ip: cmp.Or(instance.GetIp(), s.Cell(volume.Cell).GetIp()), Ports: volume.Ports,
		Address: AdvertisedAddress(s, slot, instance.GetRevision(), volume.Ports[""]),
	}
}
