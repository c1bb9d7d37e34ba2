package router

import (
	"net/http"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/router/accesslog"
)

// outcome is what has become of a request or a connection, for the metrics and the access log.
type outcome struct {
	// began is a time of clock.
	began time.Duration
	// last is the instance of the last attempt.
	last     *instance
	attempts int32
	fault    fault
	// status is zero until there is an answer, and sent counts the bytes of its body.
	status int
	sent   int64
}

func (o *outcome) count(m *appMetrics) {
	if o.fault != noFault {
		m.faults[o.fault].Add(1)
	}
	if o.attempts > 1 {
		m.retries.Add(uint64(o.attempts - 1))
	}
}

func (p *proxy) metricsOf(a *app) *appMetrics {
	if a == nil {
		return &p.unrouted
	}
	return &a.counter.appMetrics
}

func (p *proxy) logEntry(o *outcome, a *app) accesslog.Entry {
	e := accesslog.Entry{
		Time: time.Now(), Duration: clock() - o.began, Part: p.part(),
		Status: o.status, Bytes: o.sent, Retries: max(int(o.attempts)-1, 0), Failure: faultNames[o.fault],
	}
	if a != nil {
		e.App = a.name
	}
	if o.last != nil {
		e.Instance = o.last.id
	}
	return e
}

// record takes no lock and allocates nothing, unless there is an access log.
func (x *exchange) record() {
	m := x.metricsOf(x.app)
	m.classes[min(x.status/100, len(classNames)-1)].Add(1)
	x.count(m)
	if x.status != http.StatusSwitchingProtocols {
		m.durations.Time(clock() - x.began)
	}
	if x.access == nil {
		return
	}
	e := x.logEntry(&x.outcome, x.app)
	r := x.r
	e.Client = parseHop(r.RemoteAddr).String()
	e.Protocol = r.Proto
	e.Method = r.Method
	e.Host = hostName(r.Host)
	// Queries and headers are left out whole, since any of them may hold a secret. So may a path's parameters.
	e.Path, _, _ = strings.Cut(r.URL.EscapedPath(), ";")
	// Only then has the router itself set this header.
	if x.uri != "" && !x.table.isCellProxy && x.trusted.hasPeer(r) {
		e.Client = firstToken(r.Header["X-Real-Ip"])
	}
	x.access.Add(e)
}

// record is for a connection that has ended. Its app is nil if it has none.
func (s *tcpSession) record(a *app) {
	s.count(s.metricsOf(a))
	if s.access == nil {
		return
	}
	e := s.logEntry(&s.outcome, a)
	e.Client = parseHop(s.client.RemoteAddr().String()).String()
	e.Protocol = "TCP"
	e.Port = s.route.tcp
	s.access.Add(e)
}
