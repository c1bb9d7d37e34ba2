package state

import (
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// Kind is the type of a record. Kinds and keys are stored, so neither may ever change.
type Kind int

// The kinds of record.
const (
	KindAuthority Kind = iota + 1
	KindToken
	KindApp
	KindRevision
	KindSlot
	KindCell
	KindRouter
	KindPortHold
	KindOperation
	KindTask
	KindRun
	KindGuestApp
	KindGuestSlot
	KindGuestDomain
	KindSecret
	KindVolume
	KindEndpoint
	KindTimeline
	KindStray
	KindUpload
	KindAcmeItem
	KindTimetable

	kindLimit
)

var prototypes = [kindLimit]proto.Message{
	KindAuthority: (*model.Authority)(nil),
	KindToken:     (*model.Token)(nil),
	KindApp:       (*model.App)(nil),
	KindRevision:  (*model.Revision)(nil),
	KindSlot:      (*model.Slot)(nil),
	KindCell:      (*model.Cell)(nil),
	KindRouter:    (*model.Router)(nil),
	KindPortHold:  (*model.PortHold)(nil),
	KindOperation: (*model.Operation)(nil),
	KindTask:      (*model.Task)(nil),
	KindRun:       (*model.Run)(nil),
	KindSecret:    (*model.Secret)(nil),
	KindVolume:    (*model.Volume)(nil),
	KindEndpoint:  (*model.Endpoint)(nil),
	KindTimeline:  (*model.Timeline)(nil),
	KindStray:     (*model.Stray)(nil),
	KindUpload:    (*model.Upload)(nil),
	KindAcmeItem:  (*model.AcmeItem)(nil),
	KindTimetable: (*model.Timetable)(nil),

	KindGuestApp:    (*diego.DesiredLRP)(nil),
	KindGuestSlot:   (*diego.Slot)(nil),
	KindGuestDomain: (*diego.Domain)(nil),
}

// Key says where a record is kept.
type Key struct {
	Kind Kind
	Name string
}

func keyOf(record proto.Message) Key {
	switch r := record.(type) {
	case *model.Authority:
		return Key{KindAuthority, ""}
	case *model.Token:
		return Key{KindToken, r.Id}
	case *model.App:
		return Key{KindApp, r.Name}
	case *model.Revision:
		return Key{KindRevision, numbered(r.App, r.Number)}
	case *model.Slot:
		return Key{KindSlot, numbered(r.App, r.Index)}
	case *model.Cell:
		return Key{KindCell, r.Name}
	case *model.Router:
		return Key{KindRouter, r.Id}
	case *model.PortHold:
		return Key{KindPortHold, r.Ip + "/" + r.Instance}
	case *model.Operation:
		return Key{KindOperation, sortable(r.Id)}
	case *model.Task:
		return Key{KindTask, r.Id}
	case *model.Run:
		return Key{KindRun, r.Cell + "/" + r.Id}
	case *model.Timeline:
		return Key{KindTimeline, ""}
	case *model.Stray:
		return Key{KindStray, r.Cell + "/" + r.Id}
	case *model.Upload:
		return Key{KindUpload, r.Digest}
	case *model.AcmeItem:
		return Key{KindAcmeItem, r.Name}
	case *model.Timetable:
		return Key{KindTimetable, r.App}
	case *model.Secret:
		return Key{KindSecret, r.Name}
	case *model.Volume:
		return Key{KindVolume, numbered(r.App, r.Index) + "/" + r.Id}
	case *model.Endpoint:
		return Key{
			KindEndpoint, endpointPrefix(r.App, r.Kind) + r.Domain + "/" + sortable(uint64(r.Index)) + "/" + r.Name,
		}
	case *diego.DesiredLRP:
		return Key{KindGuestApp, r.ProcessGuid}
	case *diego.Slot:
		return Key{KindGuestSlot, numbered(r.ProcessGuid, r.Index)}
	case *diego.Domain:
		return Key{KindGuestDomain, r.Name}
	default:
		panic(fmt.Sprintf("state: %T is not a record", record))
	}
}

func endpointPrefix(app string, kind model.EndpointKind) string {
	return app + "/" + strconv.Itoa(int(kind)) + "/"
}

func numbered(app string, number int32) string { return app + "/" + sortable(uint64(number)) }

// sortable writes a number so that text order is number order: a letter gives the count of its digits.
func sortable(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	return string(rune('a'+len(digits)-1)) + digits
}

// same is proto.Equal, after a look at what nearly every change to a slot shows in, which saves the reflection.
func same(a, b proto.Message) bool {
	switch a := a.(type) {
	case *model.Slot:
		b, _ := b.(*model.Slot)
		if x, y := a.GetCurrent(), b.GetCurrent(); x.GetState() != y.GetState() || x.GetReady() != y.GetReady() ||
			x.GetPid() != y.GetPid() || x.GetCell() != y.GetCell() {
			return false
		}
	case *diego.Slot:
		if b, _ := b.(*diego.Slot); a.GetOrdinary().GetSince() != b.GetOrdinary().GetSince() {
			return false
		}
	}
	return proto.Equal(a, b)
}

// encode never gives nil for a record, which would delete it.
func encode(record proto.Message) ([]byte, error) {
	if slot, ok := record.(*diego.Slot); ok {
		return slot.Marshal()
	}
	return proto.MarshalOptions{}.MarshalAppend([]byte{}, record)
}

func decode(row Row) (proto.Message, error) {
	if row.Kind < 1 || row.Kind >= kindLimit {
		return nil, fmt.Errorf("record %q is of kind %d, which only a newer belay knows", row.Name, row.Kind)
	}
	record := prototypes[row.Kind].ProtoReflect().New().Interface()
	if err := proto.Unmarshal(row.Value, record); err != nil {
		return nil, fmt.Errorf("record %q of kind %d is damaged: %w", row.Name, row.Kind, err)
	}
	return record, nil
}
