package state

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// Snapshot is the whole state at one commit. Lookups return nil for what does not exist, and lists come
// in the order of their names and numbers.
type Snapshot struct {
	Head Head

	tables    [kindLimit]table[proto.Message]
	index     index
	inherited inheritance
}

func newSnapshot() *Snapshot {
	s := &Snapshot{index: newIndex()}
	for kind := range s.tables {
		s.tables[kind] = newTable[proto.Message]()
	}
	return s
}

// fork returns a copy that shares the trees' nodes until they are written. Only the writer may call it.
func (s *Snapshot) fork() *Snapshot {
	next := &Snapshot{Head: s.Head, index: s.index.fork(), inherited: s.inherited}
	for kind, table := range s.tables {
		next.tables[kind] = table.Copy()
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
}

func get[R proto.Message](s *Snapshot, kind Kind, name string) R {
	found, _ := s.tables[kind].Get(name)
	record, _ := found.(R)
	return record
}

func under[V any](tree *btree.Map[string, V], prefix string) iter.Seq[V] {
	return func(yield func(V) bool) {
		tree.Ascend(prefix, func(name string, value V) bool {
			return strings.HasPrefix(name, prefix) && yield(value)
		})
	}
}

func list[R proto.Message](s *Snapshot, kind Kind, prefix string) iter.Seq[R] {
	return func(yield func(R) bool) {
		for _, record := range s.tables[kind].Under(prefix) {
			if !yield(record.(R)) {
				return
			}
		}
	}
}

// Count is the number of records of a kind.
func (s *Snapshot) Count(kind Kind) int { return s.tables[kind].Len() }

// Authority is the cluster's certificate authority.
func (s *Snapshot) Authority() *model.Authority { return get[*model.Authority](s, KindAuthority, "") }

// Token finds a token by its ID.
func (s *Snapshot) Token(id string) *model.Token { return get[*model.Token](s, KindToken, id) }

// Tokens lists the tokens.
func (s *Snapshot) Tokens() iter.Seq[*model.Token] { return list[*model.Token](s, KindToken, "") }

// App finds an app.
func (s *Snapshot) App(name string) *model.App { return get[*model.App](s, KindApp, name) }

// Apps lists the apps.
func (s *Snapshot) Apps() iter.Seq[*model.App] { return list[*model.App](s, KindApp, "") }

// Revision finds a revision of an app.
func (s *Snapshot) Revision(app string, number int32) *model.Revision {
	return get[*model.Revision](s, KindRevision, numbered(app, number))
}

// Revisions lists an app's revisions.
func (s *Snapshot) Revisions(app string) iter.Seq[*model.Revision] {
	return list[*model.Revision](s, KindRevision, app+"/")
}

// Slot finds a slot.
func (s *Snapshot) Slot(app string, index int32) *model.Slot {
	return get[*model.Slot](s, KindSlot, numbered(app, index))
}

// Slots lists an app's slots.
func (s *Snapshot) Slots(app string) iter.Seq[*model.Slot] {
	return list[*model.Slot](s, KindSlot, app+"/")
}

// Cell finds a cell.
func (s *Snapshot) Cell(name string) *model.Cell { return get[*model.Cell](s, KindCell, name) }

// Cells lists the cells.
func (s *Snapshot) Cells() iter.Seq[*model.Cell] { return list[*model.Cell](s, KindCell, "") }

// Router finds a router process by its ID.
func (s *Snapshot) Router(id string) *model.Router { return get[*model.Router](s, KindRouter, id) }

// Routers lists the router processes.
func (s *Snapshot) Routers() iter.Seq[*model.Router] { return list[*model.Router](s, KindRouter, "") }

// PortHolds lists every hold.
func (s *Snapshot) PortHolds() iter.Seq[*model.PortHold] {
	return list[*model.PortHold](s, KindPortHold, "")
}

// PortHoldsAt lists the holds on the ports of one address.
func (s *Snapshot) PortHoldsAt(ip string) iter.Seq[*model.PortHold] {
	return list[*model.PortHold](s, KindPortHold, ip+"/")
}

// Operation finds an operation.
func (s *Snapshot) Operation(id uint64) *model.Operation {
	return get[*model.Operation](s, KindOperation, sortable(id))
}

// Operations lists the operations, oldest first.
func (s *Snapshot) Operations() iter.Seq[*model.Operation] {
	return list[*model.Operation](s, KindOperation, "")
}

// Task finds a task.
func (s *Snapshot) Task(id string) *model.Task { return get[*model.Task](s, KindTask, id) }

// Tasks lists the tasks.
func (s *Snapshot) Tasks() iter.Seq[*model.Task] { return list[*model.Task](s, KindTask, "") }

// Run finds a task's run on a cell.
func (s *Snapshot) Run(cell, id string) *model.Run { return get[*model.Run](s, KindRun, cell+"/"+id) }

// RunsOn lists the runs on a cell.
func (s *Snapshot) RunsOn(cell string) iter.Seq[*model.Run] {
	return list[*model.Run](s, KindRun, cell+"/")
}

// Secret finds a secret.
func (s *Snapshot) Secret(name string) *model.Secret { return get[*model.Secret](s, KindSecret, name) }

// Secrets lists the secrets.
func (s *Snapshot) Secrets() iter.Seq[*model.Secret] { return list[*model.Secret](s, KindSecret, "") }
