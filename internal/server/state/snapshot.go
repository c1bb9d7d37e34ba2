package state

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// Snapshot is the whole state at one commit. Lookups return nil for what does not exist, and lists come
// in the order of their names and numbers.
type Snapshot struct {
	Head Head

	tables     [kindLimit]sorted.Map[proto.Message]
	index      index
	extensions []Extension
	inherited  inheritance
}

func newSnapshot() *Snapshot {
	s := &Snapshot{index: newIndex()}
	for _, t := range typesByGoType {
		s.tables[t.kind] = sorted.NewMap[proto.Message]()
	}
	for _, newExtension := range newExtensions {
		s.extensions = append(s.extensions, newExtension())
	}
	return s
}

// fork returns a copy that shares the trees' nodes until they are written. Only the writer may call it.
func (s *Snapshot) fork() *Snapshot {
	next := &Snapshot{Head: s.Head, index: s.index.fork(), inherited: s.inherited}
	for kind, t := range &typesByKind {
		if t != nil {
			next.tables[kind] = s.tables[kind].Copy()
		}
	}
	for _, extension := range s.extensions {
		next.extensions = append(next.extensions, extension.Fork())
	}
	return next
}

// set stores a record, or with nil removes it.
func (s *Snapshot) set(key Key, record proto.Message) {
	var before proto.Message
	if record == nil {
		before = s.tables[key.Kind].Delete(key.Name)
	} else {
		before = s.tables[key.Kind].Set(key.Name, record)
	}
	s.index.follow(key, before, record)
	for _, extension := range s.extensions {
		extension.Follow(key, before, record)
	}
}

// Count is the number of records of a kind.
func (s *Snapshot) Count(kind Kind) int { return s.tables[kind].Len() }

// Authority is the cluster's certificate authority.
func (s *Snapshot) Authority() *model.Authority { return authorities.Get(s, "") }

// Token finds a token by its ID.
func (s *Snapshot) Token(id string) *model.Token { return tokens.Get(s, id) }

// Tokens lists the tokens.
func (s *Snapshot) Tokens() iter.Seq[*model.Token] { return tokens.List(s, "") }

// App finds an app.
func (s *Snapshot) App(name string) *model.App { return apps.Get(s, name) }

// Apps lists the apps.
func (s *Snapshot) Apps() iter.Seq[*model.App] { return apps.List(s, "") }

// Revision finds a revision of an app.
func (s *Snapshot) Revision(app string, number int32) *model.Revision {
	return revisions.Get(s, Numbered(app, number))
}

// Revisions lists an app's revisions.
func (s *Snapshot) Revisions(app string) iter.Seq[*model.Revision] {
	return revisions.List(s, app+"/")
}

// Slot finds a slot.
func (s *Snapshot) Slot(app string, index int32) *model.Slot {
	return slots.Get(s, Numbered(app, index))
}

// Slots lists an app's slots.
func (s *Snapshot) Slots(app string) iter.Seq[*model.Slot] {
	return slots.List(s, app+"/")
}

// Cell finds a cell.
func (s *Snapshot) Cell(name string) *model.Cell { return cells.Get(s, name) }

// Cells lists the cells.
func (s *Snapshot) Cells() iter.Seq[*model.Cell] { return cells.List(s, "") }

// Router finds a router process by its ID.
func (s *Snapshot) Router(id string) *model.Router { return routers.Get(s, id) }

// Routers lists the router processes.
func (s *Snapshot) Routers() iter.Seq[*model.Router] { return routers.List(s, "") }

// PortHolds lists every hold.
func (s *Snapshot) PortHolds() iter.Seq[*model.PortHold] {
	return portHolds.List(s, "")
}

// PortHoldsAt lists the holds on the ports of one address.
func (s *Snapshot) PortHoldsAt(ip string) iter.Seq[*model.PortHold] {
	return portHolds.List(s, ip+"/")
}

// Operation finds an operation.
func (s *Snapshot) Operation(id uint64) *model.Operation {
	return operations.Get(s, sorted.Number(id))
}

// Operations lists the operations, oldest first.
func (s *Snapshot) Operations() iter.Seq[*model.Operation] {
	return operations.List(s, "")
}

// Secret finds a secret.
func (s *Snapshot) Secret(name string) *model.Secret { return secrets.Get(s, name) }

// Secrets lists the secrets.
func (s *Snapshot) Secrets() iter.Seq[*model.Secret] { return secrets.List(s, "") }

// Orphan finds a process that a cell runs and that nothing else accounts for.
func (s *Snapshot) Orphan(cell, id string) *model.Stray {
	return orphans.Get(s, cell+"/"+id)
}

// Orphans lists every orphan.
func (s *Snapshot) Orphans() iter.Seq[*model.Stray] { return orphans.List(s, "") }

// OrphansOn lists the orphans on a cell.
func (s *Snapshot) OrphansOn(cell string) iter.Seq[*model.Stray] {
	return orphans.List(s, cell+"/")
}
