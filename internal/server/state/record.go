package state

import (
	"strconv"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// Kind is the type of a record. Kinds and keys are stored, so neither may ever change.
type Kind int

// belay's own kinds of record.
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
	_ // Package diego/records registers these three.
	_
	_
	KindSecret
	KindVolume
	KindEndpoint
	KindTimeline
	KindOrphan
	KindUpload
	KindAcmeItem
	KindTimetable
)

// FirstExtensionKind and the kinds after it are left for other packages to register.
const FirstExtensionKind Kind = 48

const kindLimit = FirstExtensionKind + 16

var (
	authorities = Register(KindAuthority, func(*model.Authority) string { return "" })
	timelines   = Register(KindTimeline, func(*model.Timeline) string { return "" })
	tokens      = Register(KindToken, (*model.Token).GetId)
	apps        = Register(KindApp, (*model.App).GetName)
	cells       = Register(KindCell, (*model.Cell).GetName)
	routers     = Register(KindRouter, (*model.Router).GetId)
	tasks       = Register(KindTask, (*model.Task).GetId)
	secrets     = Register(KindSecret, (*model.Secret).GetName)
	uploads     = Register(KindUpload, (*model.Upload).GetDigest)
	acmeItems   = Register(KindAcmeItem, (*model.AcmeItem).GetName)
	timetables  = Register(KindTimetable, (*model.Timetable).GetApp)
	revisions   = Register(KindRevision, func(r *model.Revision) string { return Numbered(r.App, r.Number) })
	portHolds   = Register(KindPortHold, func(r *model.PortHold) string { return r.Ip + "/" + r.Instance })
	operations  = Register(KindOperation, func(r *model.Operation) string { return sorted.Number(r.Id) })
	runs        = Register(KindRun, func(r *model.Run) string { return r.Cell + "/" + r.Id })
	orphans     = Register(KindOrphan, func(r *model.Stray) string { return r.Cell + "/" + r.Id })
	volumes     = Register(KindVolume, func(r *model.Volume) string { return Numbered(r.App, r.Index) + "/" + r.Id })
	endpoints   = Register(KindEndpoint, endpointName)
	slots       = Register(KindSlot, slotName).WithQuickDiffer(slotsDiffer)
)

func slotName(slot *model.Slot) string { return Numbered(slot.App, slot.Index) }

// slotsDiffer looks at the fields in which nearly every change to a slot shows.
func slotsDiffer(a, b *model.Slot) bool {
	x, y := a.GetCurrent(), b.GetCurrent()
	return x.GetState() != y.GetState() || x.GetReady() != y.GetReady() ||
		x.GetPid() != y.GetPid() || x.GetCell() != y.GetCell()
}

func endpointName(e *model.Endpoint) string {
	return endpointPrefix(e.App, e.Kind) + e.Domain + "/" + sorted.Number(uint64(e.Index)) + "/" + e.Name
}

func endpointPrefix(app string, kind model.EndpointKind) string {
	return app + "/" + strconv.Itoa(int(kind)) + "/"
}

// Numbered names one of an app's numbered records, so that they are listed in the order of their numbers.
func Numbered(app string, number int32) string { return app + "/" + sorted.Number(uint64(number)) }
