package views

import (
	"cmp"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// AdvertisedAddress is the host and port by which a member of a revision is known to its peers.
func AdvertisedAddress(s *state.Snapshot, slot *model.Slot, revision, own int32) string {
	e := s.Revision(slot.App, revision).GetSpec().Advertised(slot.App, slot.Index)
	return HostPort(e.Name, cmp.Or(s.Endpoint(e).GetPort(), own))
}

// Peer shows a member as its peers know it. It is nil for a slot that has no volume.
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

// DirectAddress is where the member that an endpoint leads to listens. It is empty while that has no volume.
func DirectAddress(s *state.Snapshot, e *model.Endpoint) string {
	peer := Peer(s, s.Slot(e.App, e.Index))
	if peer == nil {
		return ""
	}
	return HostPort(peer.Ip, peer.Ports[""])
}

// VolumeState says whether a volume is in use.
func VolumeState(s *state.Snapshot, v *model.Volume) apiv1.VolumeState {
	switch {
	case v.State == model.VolumeState_VOLUME_STATE_REMOVING:
		return apiv1.VolumeState_VOLUME_STATE_REMOVING
	case v.State == model.VolumeState_VOLUME_STATE_DISCARDED:
		return apiv1.VolumeState_VOLUME_STATE_DISCARDED
	case s.Slot(v.App, v.Index).Uses(v.Id):
		return apiv1.VolumeState_VOLUME_STATE_USED
	default:
		return apiv1.VolumeState_VOLUME_STATE_UNUSED
	}
}

// Stateful is the part of the status that only a stateful app has. It is nil for any other.
func Stateful(
	c *control.Controller, s *state.Snapshot, app *model.App, showValues bool,
) *apiv1.StatefulStatus {
	whole := c.MemberStatus(s, app)
	if whole == nil {
		return nil
	}
	revision := s.Revision(app.Name, app.Revision)
	status := &apiv1.StatefulStatus{
		Spec:      revision.Spec,
		Failing:   revision.Failure != nil,
		Settled:   whole.Settled,
		OwedHooks: whole.PendingHooks,
	}
	if !showValues {
		status.Spec = Redactor{}.Spec(status.Spec)
	}
	for slot := range s.Slots(app.Name) {
		attempt := slot.OnVolume().GetMembership().GetAttempt()
		status.Failing = status.Failing || attempt.GetPurpose() == model.Purpose_PURPOSE_HOOK && attempt.Failures > 0
	}
	return status
}
