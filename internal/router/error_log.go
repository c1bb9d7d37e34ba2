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

func (l *errorLog) request(app string, cause error) {
	if omitted, ok := l.admit(app, time.Now()); ok {
		l.log.Warn("a request failed", "app", app, "error", cause, "omitted", omitted)
	}
}

// Write takes net/http's own log lines, which a client can provoke at will.
func (l *errorLog) Write(line []byte) (int, error) {
	// Any scanner, or balancer that only connects, causes these.
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		l.log.Debug("a handshake failed", "error", strings.TrimSpace(string(line)))
		return len(line), nil
	}
	if omitted, ok := l.admit("", time.Now()); ok {
		l.log.Warn("a connection failed", "error", strings.TrimSpace(string(line)), "omitted", omitted)
	}
	return len(line), nil
}

func (l *errorLog) admit(app string, now time.Time) (omitted int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.since) >= errorWindow {
		l.since = now
		l.apps = l.apps[:0]
	}
	if len(l.apps) == errorLines || slices.Contains(l.apps, app) {
		l.omitted++
		return 0, false
	}
	l.apps = append(l.apps, app)
	omitted = l.omitted
	l.omitted = 0
	return omitted, true
}
