package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

func scrape(t *testing.T, address string) string {
	t.Helper()
	response, err := (&http.Client{
		Transport: &http.Transport{DisableKeepAlives: true},
		Timeout:   cluster.Patience,
	}).Get("http://" + address + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// awaitText waits until a text has a match for each pattern.
func awaitText(c *cluster.Cluster, text func() string, patterns ...string) {
	c.Await(func() error {
		now := text()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(now) {
				return fmt.Errorf("there is no %s in:\n%s", pattern, now)
			}
		}
		return nil
	})
}

func fileText(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return string(text)
}

// metricNames finds the families that a pattern's first group names.
func metricNames(pattern, text string) map[string]bool {
	names := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		names[strings.TrimSuffix(match[1], "_bucket")] = true
	}
	return names
}

func TestMetricsAndLogsTellWhatHappenedAndMatchTheirDocs(t *testing.T) {
	c := empty(t)
	address, accessLog := c.NewIP()+":17401", filepath.Join(c.Dir, "access.log")
	up := c.Up(cluster.HTTPS, "--metrics", address, "--access-log", accessLog, "--log-format", "json")
	metrics, requests := func() string { return scrape(t, address) }, func() string { return fileText(accessLog) }

	web, safe, pair := c.App("web", 1), c.App("safe", 1), selfSigned(t, 72*time.Hour, "safe.test")
	tcp := fmt.Sprint(up.IP, ":17402")
	web.Routes = append(web.Routes, "tcp://:17402")
	c.Apply(web)
	c.SetSecret("cert", pair.cert)
	c.SetSecret("key", pair.key)
	c.Run("apply", "-f", withTLS(t, safe, "{cert: cert, key: key}"))
	first := c.Settled("web", 1)[0]
	up.Get(web.URL("/?password=hunter2"))
	up.Refuses("http://stranger.test/", http.StatusNotFound)
	conn, err := net.Dial("tcp", tcp)
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	answer, _ := io.ReadAll(conn)
	_ = conn.Close()
	awaitText(c, requests,
		`"host":"web.test","path":"/","status":200,"app":"web","instance":"`+first.ID+`","bytes":[1-9]`,
		`"host":"stranger.test".*"status":404.*"failure":"no_route"`,
		fmt.Sprintf(`"msg":"connection".*"port":17402,"app":"web","instance":"%s","bytes":%d,`, first.ID, len(answer)))
	awaitText(c, metrics,
		`^belay_router_requests_total{app="web",class="2xx",part="router"} 1$`,
		`^belay_router_failures_total{app="",part="router",reason="no_route"} 1$`,
		`^belay_router_request_duration_seconds_count{app="web",part="router"} 1$`,
		`^belay_router_tcp_connections_total{app="web",part="router"} 1$`,
		`^belay_app_ready_instances{app="web"} 1$`, `^belay_cell_app_memory_bytes{app="web"} [1-9]`,
		`^belay_server_is_leader 1$`,
		`^belay_operations_total{kind="deploy",outcome="succeeded"} 2$`,
		`^belay_api_calls_total{code="ok",method="ClusterService/Apply"} 2$`,
		`^belay_certificate_expiry_timestamp_seconds{host="safe.test"} `)

	exported := metricNames(`# TYPE (belay_\w+)`, metrics())
	equal(t, "the metrics in docs/reference/monitoring.md",
		metricNames(`\b(belay_\w+)`, fileText(cluster.Root(), "docs/reference/monitoring.md")), exported)
	ruled := metricNames(`\b(belay_\w+)`, fileText(cluster.Root(), "examples/prometheus/alerts.yml"))
	for name := range ruled {
		if !exported[name] {
			t.Errorf("an alert rule uses %s, which is not exported", name)
		}
	}
	if len(ruled) == 0 {
		t.Error("there are no alert rules")
	}
	c.Run("doctor").Says("ok       reachability  1 server, 1 cell and 1 router answer; 2 attempts",
		"warning  certificates  host safe.test: its certificate expires in 2 days")

	c.Kill(first.PID)
	awaitText(c, metrics, `^belay_app_crashes_total{app="web"} 1$`, `^belay_cell_starts_total 3$`,
		`^belay_cell_exits_total 1$`)
	up.Says(`"level":"WARN","part":"server","msg":"instance.crashed"`)
	c.Run("delete", "web")
	awaitText(c, metrics, `^belay_instances{state="running"} 1$`)
	c.Await(func() error {
		if text := metrics(); strings.Contains(text, `"web"`) || strings.Contains(text, "stranger") {
			return fmt.Errorf("a deleted app or an unknown host has series:\n%s", text)
		}
		return nil
	})

	up.Signal(syscall.SIGHUP)
	for upgraded := false; !upgraded; { // No scrape is refused meanwhile.
		upgraded = strings.Contains(up.Stderr(), `"msg":"upgraded"`) ||
			strings.Contains(up.Stderr(), "the upgrade failed")
		metrics()
		time.Sleep(50 * time.Millisecond)
	}
	up.Refuses("http://later.test/", http.StatusNotFound)
	awaitText(c, metrics, `^belay_cell_starts_total 0$`, `^belay_server_is_leader 1$`)
	awaitText(c, requests, `"host":"later.test"`)
	up.Stop(syscall.SIGTERM)
	for line := range strings.Lines(up.Stderr() + requests()) {
		var entry struct{ Msg, Part string }
		if json.Unmarshal([]byte(line), &entry) != nil || entry.Msg == "" || entry.Part == "" ||
			strings.Contains(line, "hunter2") {
			t.Errorf("a line is not JSON with a part, or has the query: %s", line)
		}
	}
}

func TestTheDoctorExaminesEveryServerAndTheirDatabase(t *testing.T) {
	c := empty(t)
	db := c.Postgres()
	c.Server("--db", db.URL)
	follower := c.AnotherServer("follower", "--db", db.URL)
	db.SQL("ALTER SYSTEM SET fsync = off")
	db.SQL("SELECT pg_reload_conf()")
	doctor := func() string { return c.Run("doctor").Stdout() }
	awaitText(c, doctor, `^warning +database .*: fsync is off`, `^ok +certificates +of 4 certificates`)

	follower.Stop(syscall.SIGTERM)
	awaitText(c, doctor, `^warning +reachability +server `+follower.API+`: this machine cannot reach it: .*refused`,
		follower.API+`: the leader cannot ask it: .*refused`)
}
