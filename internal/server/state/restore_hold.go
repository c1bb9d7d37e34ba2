package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// keptServers bounds the places that the timeline remembers.
const keptServers = 16

// Hold is set while a restored store may be a copy for a drill, and so must have no effect outside its server.
func (s *Snapshot) Hold() *model.RestoreHold { return s.timeline().GetHold() }

// EndHold ends the hold after a restore.
func (tx *Tx) EndHold() {
	timeline := proto.CloneOf(tx.timeline())
	timeline.Hold = nil
	tx.Put(timeline)
}

// LedFrom reports whether one of the latest leaders ran at a place, which is a host name and an address.
func (s *Snapshot) LedFrom(place string) bool {
	return slices.Contains(s.timeline().GetServers(), place)
}

// NoteLeader remembers that a leader runs at a place.
func (tx *Tx) NoteLeader(place string) {
	timeline := proto.CloneOf(tx.timeline())
	timeline.Servers = append(timeline.Servers[max(0, len(timeline.Servers)+1-keptServers):], place)
	tx.Put(timeline)
}
