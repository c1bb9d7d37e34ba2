package server

import (
	"sync/atomic"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/platform/metrics"
	"github.com/belay-run/belay/internal/server/state"
)

// counters is what a server has counted since its start, through all of its terms.
type counters struct {
	leading atomic.Pointer[state.Writer]
	terms   atomic.Uint64

	commits, failures       atomic.Uint64
	took, commands, records metrics.Histogram
}

func (c *counters) observe(commit state.Stored) {
	if commit.Err != nil {
		c.failures.Add(1)
		return
	}
	c.commits.Add(1)
	c.took.Time(commit.Took)
	c.commands.Count(commit.Commands)
	c.records.Count(len(commit.Changes))
}

var expiryNames = map[apiv1.ExpiryKind]string{
	apiv1.ExpiryKind_EXPIRY_KIND_AUTHORITY: "authority", apiv1.ExpiryKind_EXPIRY_KIND_API: "api",
	apiv1.ExpiryKind_EXPIRY_KIND_BBS: "bbs", apiv1.ExpiryKind_EXPIRY_KIND_BBS_AUTHORITY: "bbs_authority",
}

func (s *server) collect(m *metrics.Scrape) {
	c := &s.counters
	queued := 0
	leader, _ := s.dispatcher.now()
	writer := c.leading.Load()
	if writer != nil {
		queued = writer.Queued()
	}
	m.Gauge("belay_server_is_leader", "Whether this server leads.").PutBool(writer != nil && leader != nil)
	m.Gauge("belay_server_has_leader", "Whether this server knows a leader.").PutBool(leader != nil)
	m.Counter("belay_server_terms_total", "Times that this server has begun to lead.").Put(float64(c.terms.Load()))
	m.Counter("belay_server_commits_total", "Commits stored.").Put(float64(c.commits.Load()))
	m.Counter("belay_server_commit_failures_total",
		"Commits that the store failed to take.").Put(float64(c.failures.Load()))
	m.Histogram("belay_server_commit_duration_seconds",
		"The store's time for a commit.").PutHistogram(&c.took, metrics.Seconds)
	m.Histogram("belay_server_commit_commands",
		"Commands and reports in a commit.").PutHistogram(&c.commands, metrics.Counts)
	m.Histogram("belay_server_commit_records", "Records changed by a commit.").PutHistogram(&c.records, metrics.Counts)
	m.Gauge("belay_server_queued_commands", "Commands that wait for the next commit.").Put(float64(queued))
	expiry := m.Gauge("belay_server_certificate_expiry_timestamp_seconds",
		"When one of the server's own certificates expires.", "certificate")
	for _, e := range s.expiries() {
		expiry.Put(float64(e.GetExpiresAt().GetSeconds()), expiryNames[e.GetKind()])
	}
}
