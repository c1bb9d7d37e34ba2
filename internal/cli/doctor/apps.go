package doctor

import (
	"fmt"

	"github.com/belay-run/belay/internal/apiv1"
)

func checkApps(r *report) {
	const (
		fixUnready  = "`belay status APP` says what an app waits for, and `belay logs APP` has its output."
		fixSetAside = "This is a bug in belay. Please report it, with the leader's log. " +
			"The app's instances run on meanwhile."
	)
	all := r.Cluster.GetApps()
	for _, examined := range all {
		app := examined.GetApp()
		ready := fmt.Sprintf("%d of %s ready", app.GetReady(), plural(app.GetInstances(), "instance"))
		if why := examined.GetWaiting(); why != "" {
			ready += ": " + why
		}
		if cause := examined.GetSetAside(); cause != "" {
			r.add(Failure, "", fixSetAside, "app %s is set aside, so the server neither deploys nor repairs it: %s",
				app.GetName(), cause)
		}
		switch app.GetState() {
		case apiv1.AppState_APP_STATE_DOWN:
			r.add(Failure, "", fixUnready, "app %s is down, with %s", app.GetName(), ready)
		case apiv1.AppState_APP_STATE_DEGRADED:
			r.add(Warning, "", fixUnready, "app %s is degraded, with %s", app.GetName(), ready)
		default:
		}
	}
	if len(all) > 0 {
		r.passed("of %s, none is down or degraded", plural(len(all), "app"))
	}
}
