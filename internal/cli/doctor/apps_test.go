package doctor

import (
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
)

func TestAppsAndFirewallsGiveTheirFindingsAndNoOthers(t *testing.T) {
	const stop = "its stop signal goes to all its processes at once"
	onOne := []string{"one"}
	for name, c := range map[string]struct {
		inject func(*testCluster, *apiv1.ExaminedApp)
		want   string
	}{
		"updating": {func(_ *testCluster, web *apiv1.ExaminedApp) {
			web.App.State = apiv1.AppState_APP_STATE_UPDATING
		}, ""},
		"down": {func(_ *testCluster, web *apiv1.ExaminedApp) {
			web.App.State = apiv1.AppState_APP_STATE_DOWN
			web.App.Ready = 0
			web.Waiting = "web/0: crashed"
		}, "failure apps : app web is down, with 0 of 2 instances ready: web/0: crashed"},
		"degraded": {func(_ *testCluster, web *apiv1.ExaminedApp) {
			web.App.State = apiv1.AppState_APP_STATE_DEGRADED
			web.App.Ready = 1
		}, "warning apps : app web is degraded, with 1 of 2 instances ready"},
		"set aside": {
			func(_ *testCluster, web *apiv1.ExaminedApp) { web.SetAside = "a panic" },
			"failure apps : app web is set aside.*: a panic",
		},

		"no firewall": {
			func(w *testCluster, _ *apiv1.ExaminedApp) { w.one.FirewallProblem = "it is not root" },
			"warning firewall cell one: whoever reaches 10.0.0.1 can connect .*: it is not root",
		},
		"no firewall on loopback": {func(w *testCluster, _ *apiv1.ExaminedApp) {
			onLaptop(w).FirewallProblem = "it is not root"
		}, ""},

		"a member that has stayed root": {
			func(w *testCluster, _ *apiv1.ExaminedApp) {
				w.one.Vitals.Runners.RootMemberApps = []string{"gone", "web"}
			},
			"warning defaults : app web has no `user`, and has members that run as root .*",
		},
		"old defaults as root": {func(w *testCluster, web *apiv1.ExaminedApp) {
			w.one.Vitals.Runners.DropsRoot = true
			web.OldDefaults = &apiv1.OldDefaults{Cells: onOne}
		}, "warning defaults : app web has the old defaults: it runs as root; its ports are open [^;]*; " + stop},
		"old defaults in a container": {func(w *testCluster, web *apiv1.ExaminedApp) {
			w.one.Vitals.Runners.DropsRoot = true
			web.OldDefaults = &apiv1.OldDefaults{Cells: onOne, Image: true}
		}, "warning defaults : app web has the old defaults: its ports are open [^;]*; " + stop},
		"old defaults with a user": {func(w *testCluster, web *apiv1.ExaminedApp) {
			onLaptop(w).Vitals.Runners.DropsRoot = true
			web.OldDefaults =
				&apiv1.OldDefaults{Cells: onOne, NamesUser: true}
		}, "note defaults : app web has the old defaults: " + stop},
		"old defaults on a laptop": {func(w *testCluster, web *apiv1.ExaminedApp) {
			onLaptop(w)
			web.OldDefaults = &apiv1.OldDefaults{Cells: onOne, HttpProbe: true, Source: true}
		}, `note defaults : app web has the old defaults: its source may hold \.env files; ` +
			"its probes follow no redirect; " + stop},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthy()
			web := &apiv1.ExaminedApp{
				App: &apiv1.App{Name: "web", State: apiv1.AppState_APP_STATE_READY, Instances: 2, Ready: 2},
			}
			w.Cluster.Apps = []*apiv1.ExaminedApp{web}
			c.inject(w, web)
			checkFindings(t, w, c.want, Note)
		})
	}
}

// onLaptop puts every part on one machine, and returns the cell that has a loopback address there.
func onLaptop(w *testCluster) *apiv1.Examined {
	w.one.Ip = "127.0.0.1"
	w.two.Vitals.Network = "one"
	w.router.Vitals.Network = "one"
	return w.one
}
