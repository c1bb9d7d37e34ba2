package cli

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

// staleApps are those whose instances keep old values of secrets after a plan's or an apply's change.
type staleApps []*apiv1.StaleApp

// correctStaleApps puts the facts in place of the server's forecast for each app whose operation has failed, since its
// instances were not all replaced.
func (s *session) correctStaleApps(ctx context.Context, stale staleApps, all []*trackedOperation) staleApps {
	for _, a := range all {
		if !operationEnded(a.op) || operationSucceeded(a.op) {
			continue
		}
		name := a.op.GetApp()
		status, err := call(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: name})
		if err != nil || len(status.GetOldSecrets()) == 0 {
			continue
		}
		stale = slices.DeleteFunc(stale, func(app *apiv1.StaleApp) bool { return app.GetApp() == name })
		stale = append(stale, &apiv1.StaleApp{App: name, OldSecrets: status.GetOldSecrets()})
	}
	return stale
}

func (stale staleApps) lines() []screen.Line {
	return mapSlice(stale, func(app *apiv1.StaleApp) screen.Line {
		names := mapSlice(app.GetOldSecrets(), (*apiv1.OldSecret).GetName)
		what := "value of the secret"
		if len(names) > 1 {
			what = "values of the secrets"
		}
		text := screen.Yellow.Textf("keeps the old %s %s until `belay restart %s`", what, firstFew(names), app.GetApp())
		return labeled(app.GetApp(), text)
	})
}

// entry is a change with the old secrets of its app.
func (stale staleApps) entry(change *apiv1.Change) changeJSON {
	entry := toChangeJSON(change)
	var old []*apiv1.OldSecret
	if i := slices.IndexFunc(stale, func(app *apiv1.StaleApp) bool { return app.GetApp() == entry.App }); i >= 0 {
		old = stale[i].GetOldSecrets()
	}
	entry.OldSecrets = mapSlice(old, toOldSecretJSON)
	return entry
}

// others gives an entry that changes nothing for each stale app that has no manifest among the changes.
func (stale staleApps) others(changes []*apiv1.Change) (entries []changeJSON) {
	for _, app := range stale {
		if !slices.ContainsFunc(changes, func(c *apiv1.Change) bool { return c.GetAfter().GetName() == app.GetApp() }) {
			entries = append(entries, changeJSON{
				App: app.GetApp(), Action: actionNone, Revision: app.GetRevision(), Releases: nonNil(nil),
				OldSecrets: mapSlice(app.GetOldSecrets(), toOldSecretJSON),
			})
		}
	}
	return entries
}
