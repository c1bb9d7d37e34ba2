package control

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
	"github.com/belay-run/belay/internal/tasks"
)

// refer makes the internal endpoints that a spec needs, or refuses it if it refers to what is not there.
func (c *Controller) refer(tx *state.Tx, who string, spec *model.Spec) error {
	newPort := c.endpointPorts(tx.Snapshot)
	for _, r := range spec.References() {
		if err := checkReference(tx, who, r); err != nil {
			return err
		}
		if e := r.Endpoint(); tx.Endpoint(e) == nil {
			if e.Port = newPort(); e.Port == 0 {
				return refuse(Conflict, "%s refers to %s, but the cells' proxies have no port left; `belay endpoints` lists what has them", who, r.App)
			}
			putEndpoint(tx, e)
		}
	}
	return nil
}

func checkReference(tx *state.Tx, who string, r model.Reference) error {
	switch app := tx.App(r.App); {
	case app == nil:
		known := slices.DeleteFunc(appNames(tx.Snapshot), func(name string) bool { return !callerReaches(tx, name) })
		return refuse(NotFound, "%s refers to the app %s, which does not exist; %s", who, r.App, suggest(r.App, known, "apply that first, or both together"))
	case app.Deleted:
		return refuse(Conflict, "%s refers to the app %s, which is being deleted; apply that first, or both together", who, r.App)
	case app.Guest:
		return refuse(Conflict, "%s refers to %s, which was desired through the BBS API; use one of its routes", who, r.App)
	case !offersPort(tx.Snapshot, app, r.Port):
		ports := tx.Revision(app.Name, app.Revision).Spec.ExtraPorts
		return refuse(NotFound, "%s refers to the port %s of %s, which has no such port; %s", who, r.Port, r.App, suggest(r.Port, ports, "add it to that app's extra_ports"))
	default:
		return nil
	}
}

func callerReaches(tx *state.Tx, app string) bool {
	token := tx.Token(tx.Actor().GetToken())
	return token == nil || Reaches(token, app)
}

func offersPort(s *state.Snapshot, app *model.App, port string) bool {
	return !app.Deleted && slices.Contains(s.Revision(app.Name, app.Revision).GetSpec().PortNames(), port)
}

// referApp is refer for an app that a command has stored.
func (c *Controller) referApp(tx *state.Tx, name string) error {
	return cmp.Or(checkCompanion(tx.Snapshot, name), c.refer(tx, name, tx.Revision(name, tx.App(name).Revision).Spec))
}

// checkReferences is referApp and checkPorts for an app that changes alone.
func (c *Controller) checkReferences(tx *state.Tx, name string, before *model.Spec) error {
	return cmp.Or(c.referApp(tx, name), checkPorts(tx, tx.App(name), before, set{name: true}))
}

// checkPortsKept is checkPorts for the apps of an apply, once they have their gates.
func checkPortsKept(tx *state.Tx, changes []Change) error {
	together := set{}
	for _, change := range changes {
		together[change.After.Name] = true
	}
	for _, change := range changes {
		if err := checkPorts(tx, tx.App(change.After.Name), change.Before.GetSpec(), together); err != nil {
			return err
		}
	}
	return nil
}

// checkPorts refuses to take from an app a port that it had before and that is still wanted. The older revision of an
// app that changes together with it does not count, unless a release could keep that one after the port has gone.
func checkPorts(tx *state.Tx, app *model.App, before *model.Spec, together set) error {
	for _, port := range before.GetExtraPorts() {
		if offersPort(tx.Snapshot, app, port) {
			continue
		}
		reference := model.Reference{App: app.Name, Port: port}
		if by := WantedBy(tx.Snapshot, reference); len(by) > 0 {
			return refuse(Conflict, "%s cannot lose its port %s, which is referred to by %s; remove those references first, or apply the apps together",
				app.Name, port, referrerList(tx, by))
		}
		awaited := tasks.Releases(app)
		by := slices.DeleteFunc(onStandby(tx.Snapshot, reference), func(name string) bool {
			return together[name] && !slices.ContainsFunc(tasks.Releases(tx.App(name)), func(release string) bool { return !slices.Contains(awaited, release) })
		})
		if len(by) > 0 {
			return refuse(Conflict, "%s cannot lose its port %s, which is referred to by an older revision of %s; let a deploy replace that first",
				app.Name, port, referrerList(tx, by))
		}
	}
	return nil
}

// checkUnreferenced refuses to delete an app that another still wants.
func checkUnreferenced(tx *state.Tx, app *model.App) error {
	if app.Deleted {
		return nil
	}
	others := func(referrers func(*state.Snapshot, model.Reference) []string) []string {
		by := set{}
		for e := range tx.InternalEndpoints(app.Name) {
			for _, name := range referrers(tx.Snapshot, e.Reference()) {
				by[name] = true
			}
		}
		delete(by, app.Name)
		return by.sorted()
	}
	if by := others(WantedBy); len(by) > 0 {
		return refuse(Conflict, "%s is referred to by %s; remove those references first, or add --force", app.Name, referrerList(tx, by))
	}
	if by := others(onStandby); len(by) > 0 {
		return refuse(Conflict, "%s is referred to by an older revision of %s; let a deploy replace that first, or add --force", app.Name, referrerList(tx, by))
	}
	return nil
}

// referrerList names only apps that the caller's token reaches.
func referrerList(tx *state.Tx, apps []string) string {
	const mostNames = 10
	named := slices.DeleteFunc(slices.Clone(apps), func(app string) bool { return !callerReaches(tx, app) })
	named = named[:min(len(named), mostNames)]
	switch more := len(apps) - len(named); {
	case len(named) == 0:
		return "apps that this token does not reach"
	case more > 0:
		return fmt.Sprintf("%s and %d more", strings.Join(named, ", "), more)
	default:
		return strings.Join(named, ", ")
	}
}

func wants(s *state.Snapshot, r state.Referrer) bool {
	app := s.App(r.App)
	return r.Task == "" && app != nil && !app.Deleted && app.Revision == r.Revision
}

// WantedBy names the apps whose present revision has a reference.
func WantedBy(s *state.Snapshot, reference model.Reference) (apps []string) {
	for r := range s.Referrers(reference) {
		if wants(s, r) {
			apps = append(apps, r.App)
		}
	}
	return apps
}

// onStandby names the apps that have a reference in a revision which their instances or jobs keep for now.
func onStandby(s *state.Snapshot, reference model.Reference) (apps []string) {
	for r := range s.Referrers(reference) {
		if r.Task == "" && slices.Contains(standby(s, s.App(r.App)), r.Revision) {
			apps = append(apps, r.App)
		}
	}
	return slices.Compact(apps)
}

// Holders names what runs a referrer's spec, or may yet although nobody wants it.
func Holders(s *state.Snapshot, r state.Referrer) (names []string) {
	if r.Task != "" {
		return []string{"task " + r.Task}
	}
	for slot := range s.Slots(r.App) {
		holds := slot.Member.GetRevision() == r.Revision // A member that is stopped starts as it was.
		for _, instance := range slot.Instances() {
			holds = holds || instance.Revision == r.Revision
		}
		if holds {
			names = append(names, slot.Name())
		}
	}
	if app := s.App(r.App); len(names) == 0 && !wants(s, r) && !app.GetDeleted() &&
		(app.GetGoodRevision() == r.Revision || slices.Contains(standby(s, app), r.Revision)) {
		return []string{fmt.Sprintf("revision %d of %s", r.Revision, r.App)} // A failed deploy would go back to it, or it may start yet.
	}
	return names
}

func needed(s *state.Snapshot, reference model.Reference) bool {
	for r := range s.Referrers(reference) {
		if wants(s, r) {
			return true
		}
	}
	for r := range s.Referrers(reference) {
		if len(Holders(s, r)) > 0 {
			return true
		}
	}
	return false
}

// doubts is what some writes may have changed about references.
type doubts struct {
	// referrers may have let go of endpoints, targets may have got their first or lost their last, and
	// cells may need others.
	referrers, targets, cells set
	references                []model.Reference
}

func (d *doubts) note(s *state.Snapshot, change state.Change) {
	for _, record := range []proto.Message{change.Before, change.After} {
		switch r := record.(type) {
		case *model.App:
			d.referrers[r.Name], d.targets[r.Name] = true, true
		case *model.Endpoint:
			d.targets[r.App] = true
		case *model.Revision:
			if change.After == nil {
				d.references = append(d.references, r.Spec.References()...)
			}
		case *model.Slot:
			d.referrers[r.App] = true
			for _, instance := range r.Instances() {
				// A revision that has gone in this commit may have had some.
				if instance.Cell != "" && (len(s.References(r.App, instance.Revision)) > 0 || s.Revision(r.App, instance.Revision) == nil) {
					d.cells[instance.Cell] = true
				}
			}
		case *model.Timetable:
			d.referrers[r.App] = true
		case *model.Task:
			d.references = append(d.references, r.Spec.References()...)
		case *model.Run:
			if references := r.Spec.References(); len(references) > 0 {
				d.references, d.cells[r.Cell] = append(d.references, references...), true
			}
		case *model.Router:
			if r.Proxy && change.Before == nil {
				d.cells[r.Name] = true
			}
		}
	}
}

// followReferences does what some writes imply: it removes the internal endpoints that are neither wanted nor
// held, notes on apps whether they have any, and on proxies which apps they carry.
func (c *Controller) followReferences(tx *state.Tx, changes []state.Change) {
	if len(changes) == 0 {
		return
	}
	d := doubts{referrers: set{}, targets: set{}, cells: set{}}
	for _, change := range changes {
		d.note(tx.Snapshot, change)
	}
	for app := range d.referrers {
		for references := range tx.ReferencesOf(app) {
			d.references = append(d.references, references...)
		}
	}
	slices.SortFunc(d.references, model.CompareReferences)
	for _, r := range slices.Compact(d.references) {
		if e := tx.Endpoint(r.Endpoint()); e != nil && !needed(tx.Snapshot, r) {
			removeEndpoint(tx, e)
		}
	}
	for _, name := range d.targets.sorted() {
		markReferenced(tx, name)
	}
	for _, cell := range d.cells.sorted() {
		c.recarry(tx, cell)
	}
}

func markReferenced(tx *state.Tx, name string) {
	app := tx.App(name)
	if app == nil || app.Guest || app.Referenced == (len(slices.Collect(tx.InternalEndpoints(name))) > 0) {
		return
	}
	app = proto.CloneOf(app)
	app.Referenced = !app.Referenced
	tx.Put(app)
	for _, op := range slices.Collect(tx.RunningOperations()) {
		if app.Referenced && !op.Routed && slices.Contains(op.Apps, name) {
			op = proto.CloneOf(op)
			op.Routed, op.FinishedIn = true, 0
			tx.Put(op)
		}
	}
}

// recarry has a cell's proxies follow the apps that its instances and tasks refer to.
func (c *Controller) recarry(tx *state.Tx, cell string) {
	proxies := slices.Collect(tx.ProxiesOn(cell))
	if len(proxies) == 0 {
		return
	}
	apps := referredToOn(tx.Snapshot, cell)
	for _, stored := range proxies {
		proxy := proto.CloneOf(stored)
		if proxy.Carries == nil {
			proxy.Carries = map[string]*model.Carriage{}
		}
		for app, carriage := range proxy.Carries {
			if !apps[app] {
				carriage.Until = cmp.Or(carriage.Until, tx.Seq())
			}
		}
		for app := range apps {
			// If it has yet to confirm that it dropped the app, it may have had it all along.
			proxy.Carries[app] = &model.Carriage{Since: cmp.Or(proxy.Carries[app].GetSince(), tx.Seq())}
		}
		if !proto.Equal(stored, proxy) {
			tx.Put(proxy)
			c.agenda.routersMoved = true
		}
	}
}

func referredToOn(s *state.Snapshot, cell string) set {
	apps := set{}
	add := func(references []model.Reference) {
		for _, r := range references {
			apps[r.App] = true
		}
	}
	for slot := range s.SlotsOn(cell) {
		for _, instance := range slot.Instances() {
			if instance.Cell == cell {
				add(s.References(slot.App, instance.Revision))
			}
		}
	}
	for run := range s.RunsOn(cell) {
		add(run.Spec.References())
	}
	return apps
}

// unburden takes off a proxy's record what its confirmation shows that it no longer has.
func (c *Controller) unburden(tx *state.Tx, stored *model.Router, contact routerContact) {
	if !stored.Proxy || len(contact.busy) > 0 {
		return
	}
	proxy := proto.CloneOf(stored)
	proxy.Rejoined = proxy.Rejoined && contact.applied < proxy.JoinedAt
	maps.DeleteFunc(proxy.Carries, func(_ string, carriage *model.Carriage) bool {
		return carriage.Until != 0 && contact.applied >= carriage.Until
	})
	if !proto.Equal(stored, proxy) {
		tx.Put(proxy)
		c.agenda.routersMoved = true
	}
}
