package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// refer makes the internal endpoints that a spec needs, or refuses it if it refers to what is not there.
func (c *Controller) refer(tx *state.Tx, who string, spec *model.Spec) error {
	newPort := placement.EndpointPorts(tx.Snapshot, c.options.NewID)
	for _, r := range spec.References() {
		if err := checkReference(tx, who, r); err != nil {
			return err
		}
		if e := r.Endpoint(); tx.Endpoint(e) == nil {
			e.Port = newPort()
			if e.Port == 0 {
				return refusal.Conflict("%s refers to %s, but the cells' proxies have no port left; "+
					"`belay endpoints` lists what has them", who, r.App)
			}
			putEndpoint(tx, e)
		}
	}
	return nil
}

func checkReference(tx *state.Tx, who string, r model.Reference) error {
	switch app := tx.App(r.App); {
	case app == nil:
		known := slices.DeleteFunc(lookup.AppNames(tx.Snapshot), func(name string) bool {
			return !callerReaches(tx, name)
		})
		return refusal.NotFound("%s refers to the app %s, which does not exist; %s",
			who, r.App, refusal.Suggest(r.App, known, "apply that first, or both together"))
	case app.Deleted:
		return refusal.Conflict("%s refers to the app %s, which is being deleted; apply that first, or both together",
			who, r.App)
	case app.Guest:
		return refusal.Conflict("%s refers to %s, which was desired through the BBS API; use one of its routes",
			who, r.App)
	case !offersPort(tx.Snapshot, app, r.Port):
		ports := tx.Revision(app.Name, app.Revision).Spec.ExtraPorts
		return refusal.NotFound("%s refers to the port %s of %s, which has no such port; %s",
			who, r.Port, r.App, refusal.Suggest(r.Port, ports, "add it to that app's extra_ports"))
	default:
		return nil
	}
}

func callerReaches(tx *state.Tx, app string) bool {
	token := tx.Token(tx.Actor().GetToken())
	return token == nil || auth.Reaches(token, app)
}

func offersPort(s *state.Snapshot, app *model.App, port string) bool {
	return !app.Deleted && slices.Contains(s.Revision(app.Name, app.Revision).GetSpec().PortNames(), port)
}

// referApp is refer for an app that a command has stored.
func (c *Controller) referApp(tx *state.Tx, name string) error {
	return cmp.Or(members.CheckCompanion(tx.Snapshot, name),
		c.refer(tx, name, tx.Revision(name, tx.App(name).Revision).Spec))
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
			return refusal.Conflict("%s cannot lose its port %s, which is referred to by %s; "+
				"remove those references first, or apply the apps together",
				app.Name, port, referrerList(tx, by))
		}
		awaited := rollout.Releases(app)
		by := slices.DeleteFunc(onStandby(tx.Snapshot, reference), func(name string) bool {
			return together[name] && !slices.ContainsFunc(rollout.Releases(tx.App(name)), func(release string) bool {
				return !slices.Contains(awaited, release)
			})
		})
		if len(by) > 0 {
			return refusal.Conflict("%s cannot lose its port %s, which is referred to by an older revision of %s; "+
				"let a deploy replace that first",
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
		return refusal.Conflict("%s is referred to by %s; remove those references first, or add --force",
			app.Name, referrerList(tx, by))
	}
	if by := others(onStandby); len(by) > 0 {
		return refusal.Conflict("%s is referred to by an older revision of %s; "+
			"let a deploy replace that first, or add --force", app.Name, referrerList(tx, by))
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
