package probe_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/cell/probe"
)

func TestWhatAGetSendsAndWhereItFollows(t *testing.T) {
	hosts := []string{"a.test", "b.test"}
	for name, c := range map[string]struct {
		check probe.Check
		// answers has a status or a Location for a request, and the rest get 200.
		answers map[string]string
		asked   []string
		want    probe.Result
	}{
		"no route": {asked: []string{"://self/up"}},
		"a refused host": {
			check: probe.Check{Hosts: hosts, HTTPS: true}, answers: map[string]string{"https://a.test/up": "403"},
			asked: []string{"https://a.test/up", "https://b.test/up"}, want: probe.Result{Host: "b.test"},
		},
		"only refused hosts": {
			check:   probe.Check{Hosts: hosts},
			answers: map[string]string{"http://a.test/up": "400", "http://b.test/up": "404"},
			asked:   []string{"http://a.test/up", "http://b.test/up"},
			want: probe.Result{
				Problem: "GET /up answered 400 for the host a.test",
			},
		},
		"a failure": {
			check: probe.Check{Hosts: hosts}, answers: map[string]string{"http://a.test/up": "503"},
			asked: []string{"http://a.test/up"}, want: probe.Result{Problem: "GET /up answered 503"},
		},
		"headers": {
			check: probe.Check{
				Hosts:   hosts,
				Headers: map[string]string{"x-forwarded-proto": "https", "X-Token": "abc"},
			},
			asked: []string{"https://a.test/up abc"}, want: probe.Result{Host: "a.test"},
		},
		"to HTTPS and to another of its hosts": {
			check: probe.Check{Hosts: hosts, OwnHosts: hosts, Follow: true},
			answers: map[string]string{
				"http://a.test/up":       "https://a.test:8443/up",
				"https://a.test:8443/up": "//B.test/up",
				"https://B.test/up":      "in",
				"https://B.test/in":      "500",
			},
			asked: []string{"http://a.test/up", "https://a.test:8443/up", "https://B.test/up", "https://B.test/in"},
			want:  probe.Result{Problem: "GET /up answered 500 after a redirect"},
		},
		"to another host": {
			check:   probe.Check{Follow: true},
			answers: map[string]string{"://self/up": "https://login.test/"},
			asked:   []string{"://self/up"},
		},
		"to another port": {
			check:   probe.Check{Hosts: hosts, Follow: true},
			answers: map[string]string{"http://a.test/up": "http://a.test:9/"},
			asked:   []string{"http://a.test/up"},
			want:    probe.Result{Host: "a.test"},
		},
		"to nowhere": {
			check:   probe.Check{Follow: true},
			answers: map[string]string{"://self/up": "http://%"},
			asked:   []string{"://self/up"},
		},
		"not followed": {answers: map[string]string{"://self/up": "/in"}, asked: []string{"://self/up"}},
		"in a circle": {
			check:   probe.Check{Follow: true},
			answers: map[string]string{"://self/up": "/up"},
			asked:   strings.Fields(strings.Repeat("://self/up ", 11)),
			want:    probe.Result{Problem: "GET /up was redirected more than 10 times"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var asked []string
			server := httptest.NewUnstartedServer(nil)
			address := server.Listener.Addr().String()
			server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				request := r.Header.Get("X-Forwarded-Proto") + "://" + strings.Replace(r.Host, address,
					"self", 1) + r.URL.Path
				asked = append(asked, strings.TrimSpace(request+" "+r.Header.Get("X-Token")))
				status := http.StatusFound
				if answer, found := c.answers[request]; found {
					_, _ = fmt.Sscanf(answer, "%d", &status)
					w.Header().Set("Location", answer)
					w.WriteHeader(status)
				}
			})
			server.Start()
			c.check.Address, c.check.Path, c.check.LastStatus, c.check.Timeout = netip.MustParseAddrPort(address),
				"/up", 399, time.Minute
			got, err := c.check.Run(t.Context())
			server.Close()
			if err != nil || got != c.want || fmt.Sprint(asked) != fmt.Sprint(c.asked) {
				t.Errorf("got %+v and %v after %q, want %+v after %q", got, err, asked, c.want, c.asked)
			}
		})
	}
}
