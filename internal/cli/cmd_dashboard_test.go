package cli

import (
	"strings"
	"testing"
)

func TestADashboardKeepsTokensOffThePlainNetwork(t *testing.T) {
	for site, want := range map[dashboardSite]string{
		{}:                        "",
		{listen: "[::1]:0"}:       "",
		{listen: ":7480"}:         "in the clear",
		{listen: "10.0.0.5:7480"}: "in the clear",
		{listen: "10.0.0.5:7480", url: "http://dash.test"}:   "in the clear",
		{listen: "10.0.0.5:7480", url: "https://dash.test/"}: "",
		{url: "https://dash.test/belay"}:                     "not a scheme and a host",
		{listen: "7480"}:                                     "not a host and a port",
		{certFile: "dash.pem"}:                               "go together",
	} {
		err := site.check()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", site, err, want)
		}
		if err == nil && site.hasHost("dash.test") != (site.url != "") {
			t.Errorf("%+v is wrong about the name dash.test", site)
		}
	}
}
