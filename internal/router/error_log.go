package router

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	errorWindow = 10 * time.Second
	errorLines  = 20
)

// errorLog logs one failure for each app in a window, for a bounded number of apps. The next line
// says how many it left out.
type errorLog struct {
	log *slog.Logger

	mu      sync.Mutex
	since   time.Time
	apps    []string
	omitted int
}

func (f *errorLog) request(app string, cause error) {
	if omitted, ok := f.admit(app, time.Now()); ok {
		f.log.Warn("a request failed", "app", app, "error", cause, "omitted", omitted)
	}
}

// Write takes net/http's own log lines, which a client can provoke at will.
func (f *errorLog) Write(line []byte) (int, error) {
	// Any scanner, or balancer that only connects, causes these.
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		f.log.Debug("a handshake failed", "error", strings.TrimSpace(string(line)))
		return len(line), nil
	}
	if omitted, ok := f.admit("", time.Now()); ok {
		f.log.Warn("a connection failed", "error", strings.TrimSpace(string(line)), "omitted", omitted)
	}
	return len(line), nil
}

func (f *errorLog) admit(app string, now time.Time) (omitted int, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Sub(f.since) >= errorWindow {
		f.since = now
		f.apps = f.apps[:0]
	}
	if len(f.apps) == errorLines || slices.Contains(f.apps, app) {
		f.omitted++
		return 0, false
	}
	f.apps = append(f.apps, app)
	omitted = f.omitted
	f.omitted = 0
	return omitted, true
}
