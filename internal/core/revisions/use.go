// Package revisions says which of an app's revisions are in use, which revision an apply gets, and where a rollback
// leads. It is pure.
//
// There are four sets of revisions in use. Each contains the one before:
//
//	Reusable   the newest, the good and the effective one   an apply returns to these without a new revision
//	Startable  and the one that jobs run with               a new process may get these
//	InUse      and those that instances still have          their secrets must stay
//	kept       and those of stopped members and rollbacks   these are never pruned
//
// A set may contain zero, which is no revision.
package revisions

import (
	"fmt"
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// State is the part of the store that these rules read.
type State interface {
	Revision(app string, number int32) *model.Revision
	Revisions(app string) iter.Seq[*model.Revision]
	Slots(app string) iter.Seq[*model.Slot]
	Timetable(app string) *model.Timetable
}

// keptRevisions is how many of an app's newest revisions are kept, beside any that are in use.
const keptRevisions = 20

// Reusable lists the revisions that an apply of the same spec returns to, the newest first. The app may be nil.
func Reusable(app *model.App) []int32 {
	return []int32{app.GetRevision(), app.GetGoodRevision(), app.EffectiveRevision()}
}

// ReusableSpecs lists the specs of the Reusable revisions.
func ReusableSpecs(s State, app *model.App) (specs []*model.Spec) {
	for _, number := range Reusable(app) {
		if revision := s.Revision(app.GetName(), number); revision != nil {
			specs = append(specs, revision.Spec)
		}
	}
	return specs
}

// Standby lists the revisions that new processes get although the app may want another: that of its instances
// while a release is pending, and that of its jobs. The app may be nil.
func Standby(s State, app *model.App) []int32 {
	return []int32{app.GetGate().GetMeanwhile(), s.Timetable(app.GetName()).GetRevision()}
}

// Startable lists the revisions that an app may yet start a process of. The app may be nil.
func Startable(s State, app *model.App) []int32 {
	if app.GetDeleted() {
		return nil
	}
	return slices.Concat(Reusable(app), Standby(s, app))
}

// InUse has the revisions that run or may yet run, each with words for who uses it.
func InUse(s State, app *model.App) map[int32]string {
	users := map[int32]string{}
	for _, number := range Startable(s, app) {
		switch number {
		case app.Revision:
			users[number] = app.Name
		case app.GoodRevision:
			users[number] = fmt.Sprintf("revision %d of %s, which a failed deploy would go back to", number, app.Name)
		default:
			users[number] = fmt.Sprintf("revision %d of %s, which instances or jobs still start with", number, app.Name)
		}
	}
	for slot := range s.Slots(app.Name) {
		for _, instance := range slot.Instances() {
			if users[instance.Revision] == "" {
				users[instance.Revision] = fmt.Sprintf("%s, which still has revision %d",
					slot.Name(), instance.Revision)
			}
		}
	}
	return users
}

// SlotsWith names the slots that have a revision. A stopped member counts, since it starts again as it was.
func SlotsWith(s State, app string, number int32) (names []string) {
	for slot := range s.Slots(app) {
		has := slot.Member.GetRevision() == number
		for _, instance := range slot.Instances() {
			has = has || instance.Revision == number
		}
		if has {
			names = append(names, slot.Name())
		}
	}
	return names
}

// Prunable lists the old revisions to delete once an app has a new one. WasEffective is the revision that was
// effective until then, and stays so if the new one has to wait for a release.
func Prunable(s State, app *model.App, wasEffective int32) []*model.Revision {
	all := slices.Collect(s.Revisions(app.Name))
	if len(all) <= keptRevisions {
		return nil
	}
	kept := append(Startable(s, app), wasEffective, s.Revision(app.Name, app.GoodRevision).GetPrevious())
	return slices.DeleteFunc(all[:len(all)-keptRevisions], func(r *model.Revision) bool {
		return slices.Contains(kept, r.Number) || len(SlotsWith(s, app.Name, r.Number)) > 0
	})
}
