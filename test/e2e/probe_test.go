package e2e

import (
	"bufio"
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

//go:embed testdata/django_site.py
var djangoSite string

// django is that site under gunicorn, with one sync worker. Its probe's path is one that Django redirects.
func django(t *testing.T, allowedHosts string, routes ...string) cluster.App {
	t.Helper()
	if _, err := exec.LookPath("gunicorn"); err != nil {
		t.Skip("it needs gunicorn and Django")
	}
	const line = `exec gunicorn --bind "$BELAY_IP:$PORT" --pythonpath "$BELAY_FILES" ` +
		`--forwarded-allow-ips "" --timeout 0 django_site`
	return cluster.App{
		Name: "site", Instances: 1, Routes: routes, Command: []string{"sh", "-c", line},
		Env:   map[string]string{"ALLOWED_HOSTS": allowedHosts, "PYTHONDONTWRITEBYTECODE": "1"},
		Files: map[string]cluster.File{"django_site.py": {Content: djangoSite}},
		Ready: cluster.Probe{HTTP: "/up", Every: "200ms"},
	}
}

// awaitLog waits until the site has logged a text so many times.
func awaitLog(c *cluster.Cluster, text string, times int) {
	c.Await(func() error {
		if logs := c.Run("logs", "site").Stdout(); strings.Count(logs, text) < times {
			return fmt.Errorf("%q is not %d times in:\n%s", text, times, logs)
		}
		return nil
	})
}

func TestDjangoIsProbedUnderTheHostsOfItsRoutes(t *testing.T) {
	c := empty(t)
	up := c.Up(cluster.HTTPS)
	site := django(t, "site.test .tenants.test", "alias.test", "site.test/shop")
	c.Apply(site)
	awaitLog(c, "probed as http://site.test/up/", 1)
	instances := c.Settled("site", 1)

	site.Routes = []string{"*.tenants.test"}
	pair := selfSigned(t, time.Hour, "*.tenants.test")
	c.SetSecret("pair", pair.key+pair.cert)
	c.Run("apply", "-f", withTLS(t, site, "{cert: pair, key: pair}"))
	awaitLog(c, "probed as https://belay-probe.tenants.test/up/", 1)

	up.Stop(syscall.SIGKILL)
	up.Start()
	site.Routes = []string{"unknown.test"}
	c.Apply(site)
	c.AwaitInstance("site", func(i cluster.Instance) bool { return !i.Ready })
	c.Run("status", "site").Says("GET /up answered 400 for the host unknown.test")
	undisturbed(t, c, instances...)
}

func TestABrokenDjangoThatRedirectsToHTTPSReplacesNothing(t *testing.T) {
	c, _ := oneMachine(t)
	site := django(t, "*", "site.test").With("SSL_REDIRECT", "yes")
	c.Apply(site)
	good := c.Settled("site", 1)

	for variable, problem := range map[string]string{
		"BROKEN": "GET /up answered 500 after a redirect",
		"DISTRUST_PROXY": "GET /up was redirected more than 10 times; if the app asks for HTTPS, " +
			"have it trust X-Forwarded-Proto",
	} {
		c.Run("apply", "--detach", "-f", c.Manifest(site.With(variable, "yes")))
		c.Await(func() error {
			status := c.Status("site")
			if status.State == "ready" {
				t.Fatalf("with %s it has taken over: %+v", variable, status)
			}
			if !strings.Contains(strings.Join(status.Waiting, "\n"), problem) {
				return fmt.Errorf("it waits for %q", status.Waiting)
			}
			return nil
		})
		undisturbed(t, c, good...)
	}
}

// ask sends a request on a connection of its own, and returns what waits for its status.
func ask(t *testing.T, address, path string) func() string {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: site.test\r\n\r\n", path)
	return func() string {
		_ = conn.SetDeadline(time.Now().Add(cluster.Patience))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		return response.Status
	}
}

func TestRequestsWaitForBusyInstances(t *testing.T) {
	c, up := oneMachine(t)
	site := django(t, "*", "site.test", "tcp://:5001")
	site.Instances, site.Ready.Timeout = 2, "2s"
	caller := cluster.App{
		Name:    "caller",
		Command: []string{"sleep", "600"},
		Env:     map[string]string{"SITE": "${app.site.host}:${app.site.port}"},
	}
	c.Apply(site, caller)
	host, _, _ := net.SplitHostPort(up.HTTP)
	proxy := strings.TrimSpace(c.Run("exec", "caller/0", "--", "printenv", "SITE").Stdout())
	instances := c.Settled("site", 2)
	done := filepath.Join(c.Dir, "done")
	awaitReady := func(n int) {
		c.Await(func() error {
			if status := c.Status("site"); status.Ready != n {
				return fmt.Errorf("not %d are ready: %+v", n, status)
			}
			return nil
		})
	}

	waiting := map[string]func() string{"the first long request": ask(t, instances[0].Address, "/hold/?until="+done)}
	c.AwaitEvent("instance.unready", instances[0].ID)
	c.Apply(c.App("bystander", 1)) // Its end shows that the router has the newest table.
	for range 4 {
		equal(t, "a request while one is free", ask(t, up.HTTP, "/up/")(), "200 OK")
	}

	waiting["the second long request"] = ask(t, instances[1].Address, "/hold/?until="+done)
	awaitLog(c, "holding", 2)
	awaitReady(0)
	c.Run("delete", "bystander")
	waiting["a request by the route"] = ask(t, up.HTTP, "/up/")
	waiting["a request by the TCP route"] = ask(t, host+":5001", "/up/")
	waiting["a request from another app"] = ask(t, proxy, "/up/")
	status := c.Run("status", "site").Stdout()

	if err := os.WriteFile(done, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for what, answer := range waiting {
		equal(t, what, answer(), "200 OK")
	}
	equal(t, "the status says why", strings.Contains(status, "GET /up took over 2s; it may be busy, and stays routed"),
		true)
	awaitReady(2)
	undisturbed(t, c, instances...)
}
