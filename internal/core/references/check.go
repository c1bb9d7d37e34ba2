package references

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/rollout"
)

// Checker refuses changes that would leave a reference leading nowhere.
type Checker struct {
	State
	// Visible reports whether the caller may know of an app. A refusal names no other.
	Visible func(app string) bool
}

// CheckTarget refuses a reference to an app or a port that is not there. Who names the referrer for the user.
func (c Checker) CheckTarget(who string, r model.Reference) error {
	switch app := c.App(r.App); {
	case app == nil:
		var known []string
		for other := range c.Apps() {
			if c.Visible(other.Name) {
				known = append(known, other.Name)
			}
		}
		return refusal.NotFound("%s refers to the app %s, which does not exist; %s",
			who, r.App, refusal.Suggest(r.App, known, "apply that first, or both together"))
	case app.Deleted:
		return refusal.Conflict("%s refers to the app %s, which is being deleted; apply that first, or both together",
			who, r.App)
	case app.Guest:
		return refusal.Conflict("%s refers to %s, which was desired through the BBS API; use one of its routes",
			who, r.App)
	case !c.offersPort(app, r.Port):
		ports := c.Revision(app.Name, app.Revision).Spec.ExtraPorts
		return refusal.NotFound("%s refers to the port %s of %s, which has no such port; %s",
			who, r.Port, r.App, refusal.Suggest(r.Port, ports, "add it to that app's extra_ports"))
	default:
		return nil
	}
}

func (c Checker) offersPort(app *model.App, port string) bool {
	return !app.Deleted && slices.Contains(c.Revision(app.Name, app.Revision).GetSpec().PortNames(), port)
}

// CheckPorts refuses to take from an app a port that it had before and that is still wanted. The older revision of an
// app that changes together with it does not count, unless a release could keep that one after the port has gone.
func (c Checker) CheckPorts(app *model.App, before *model.Spec, together []string) error {
	for _, port := range before.GetExtraPorts() {
		if c.offersPort(app, port) {
			continue
		}
		reference := model.Reference{App: app.Name, Port: port}
		if by := WantedBy(c.State, reference); len(by) > 0 {
			return refusal.Conflict("%s cannot lose its port %s, which is referred to by %s; "+
				"remove those references first, or apply the apps together",
				app.Name, port, c.referrerList(by))
		}
		notAwaited := func(release string) bool { return !slices.Contains(rollout.Releases(app), release) }
		by := slices.DeleteFunc(onStandby(c.State, reference), func(name string) bool {
			return slices.Contains(together, name) && !slices.ContainsFunc(rollout.Releases(c.App(name)), notAwaited)
		})
		if len(by) > 0 {
			return refusal.Conflict("%s cannot lose its port %s, which is referred to by an older revision of %s; "+
				"let a deploy replace that first",
				app.Name, port, c.referrerList(by))
		}
	}
	return nil
}

// CheckUnreferenced refuses to delete an app that another still wants.
func (c Checker) CheckUnreferenced(app *model.App) error {
	if app.Deleted {
		return nil
	}
	others := func(referrers func(State, model.Reference) []string) (by []string) {
		for e := range c.InternalEndpoints(app.Name) {
			by = append(by, referrers(c.State, e.Reference())...)
		}
		slices.Sort(by)
		return slices.DeleteFunc(slices.Compact(by), func(name string) bool { return name == app.Name })
	}
	if by := others(WantedBy); len(by) > 0 {
		return refusal.Conflict("%s is referred to by %s; remove those references first, or add --force",
			app.Name, c.referrerList(by))
	}
	if by := others(onStandby); len(by) > 0 {
		return refusal.Conflict("%s is referred to by an older revision of %s; "+
			"let a deploy replace that first, or add --force", app.Name, c.referrerList(by))
	}
	return nil
}

// referrerList names only apps that the caller may know of.
func (c Checker) referrerList(apps []string) string {
	const maxNames = 10
	named := slices.DeleteFunc(slices.Clone(apps), func(app string) bool { return !c.Visible(app) })
	named = named[:min(len(named), maxNames)]
	switch more := len(apps) - len(named); {
	case len(named) == 0:
		return "apps that this token does not reach"
	case more > 0:
		return fmt.Sprintf("%s and %d more", strings.Join(named, ", "), more)
	default:
		return strings.Join(named, ", ")
	}
}
