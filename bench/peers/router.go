package peers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

var routerRows = []row{
	{name: "GETs a second", more: true}, {name: "GET p99, ms"}, {name: "POSTs a second", more: true},
	{name: "POST p99, ms"},
}

// wrkScript takes the method. A POST has 1 KiB.
const wrkScript = `
wrk.method = %q
if wrk.method == "POST" then wrk.body = string.rep("x", 1024) end
function done(summary, latency)
  local e = summary.errors
  print("figures:", summary.requests, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout)
end
`

func measureRouter(ctx context.Context, t trial) (figures, error) {
	if err := startProxy(ctx, t); err != nil {
		return nil, err
	}
	if err := eventually(ctx, func() error { return answers(ctx, routerAddress, hostOf("app")) }); err != nil {
		return nil, err
	}
	if _, _, err := load(ctx, "GET", time.Second); err != nil { // To warm it up.
		return nil, err
	}
	taken := figures{}
	for _, method := range []string{"GET", "POST"} {
		rate, p99, err := load(ctx, method, t.Load)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", method, err)
		}
		taken[method+"s a second"], taken[method+" p99, ms"] = rate, p99
	}
	return taken, nil
}

// load runs wrk, and fails unless every answer was the app's 200.
func load(ctx context.Context, method string, length time.Duration) (rate, p99 float64, err error) {
	if err := os.WriteFile("load.lua", fmt.Appendf(nil, wrkScript, method), 0o600); err != nil {
		return 0, 0, err
	}
	before, err := appRequests(ctx)
	if err != nil {
		return 0, 0, err
	}
	said, err := exec.CommandContext(ctx,
		"wrk", "--threads", "1", "--connections", "64", "--duration", fmt.Sprint(length.Seconds()),
		"--script", "load.lua", "--header", "Host: "+hostOf("app"), "http://"+routerAddress).CombinedOutput()
	if err != nil {
		return 0, 0, fmt.Errorf("wrk: %w: %s", err, said)
	}
	after, err := appRequests(ctx)
	if err != nil {
		return 0, 0, err
	}
	return readLoad(string(said), after-before)
}

// readLoad judges wrk's output. wrk takes a redirect for a success, so the app must also have served as many requests.
func readLoad(said string, served int) (rate, p99 float64, err error) {
	_, line, _ := strings.Cut(said, "figures:")
	var requests, failed int
	var microseconds float64
	switch _, err := fmt.Sscan(line, &requests, &microseconds, &p99, &failed); {
	case err != nil:
		return 0, 0, fmt.Errorf("read wrk's figures: %w: %s", err, said)
	case failed > 0 || requests == 0:
		return 0, 0, fmt.Errorf("%d requests failed: %s", failed, said)
	case served < requests:
		return 0, 0, fmt.Errorf("wrk got %d answers, but the app gave only %d", requests, served)
	}
	return float64(requests) / microseconds * 1e6, p99 / 1000, nil
}

// appRequests is how many the app has had.
func appRequests(ctx context.Context) (requests int, err error) {
	status, err := ask(ctx, "http://"+routerAddress+"/status", hostOf("app"), "")
	if err != nil {
		return 0, err
	}
	_, counts, _ := strings.Cut(status, "requests\n")
	if _, err := fmt.Sscan(counts, new(int), new(int), &requests); err != nil {
		return 0, fmt.Errorf("read the app's status %q: %w", status, err)
	}
	return requests, nil
}
