package control

import (
	"context"
	"time"

	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	auditInterval = time.Minute
	// auditSlots bounds the audit's share of one round of the writer, so that it never holds up writes for long.
	auditSlots = 1000
)

// audit is the slow pass over every app that backs up the work queue. It should never find anything to do.
type audit struct {
	began, next time.Time
	remaining   []string
	// all asks for a whole pass in this commit.
	all bool
}

// auditSome goes on with the pass that is under way, or begins one that is due.
func (c *Controller) auditSome(tx *state.Tx) {
	a := &c.audit
	if a.next.IsZero() {
		a.next = tx.Now.Add(auditInterval) // Loading the state has just reconciled everything.
	}
	if len(a.remaining) == 0 && !tx.Now.Before(a.next) {
		a.began, a.next = tx.Now, tx.Now.Add(auditInterval)
		a.remaining = lookup.AppNames(tx.Snapshot)
	}
	if len(a.remaining) == 0 {
		return
	}
	n, slots := 0, 0
	for ; n < len(a.remaining) && slots < auditSlots; n++ {
		slots += 1 + int(tx.App(a.remaining[n]).GetInstances())
	}
	c.auditApps(tx, a.remaining[:n])
	a.remaining = a.remaining[n:]
	if len(a.remaining) == 0 {
		c.auditTook.Store(int64(time.Since(a.began)))
	}
}

// AuditTook is how long the last whole pass took, with the commands that came between its rounds.
func (c *Controller) AuditTook() time.Duration { return time.Duration(c.auditTook.Load()) }

// auditApps must run when the work queue is empty. It fixes what it finds.
func (c *Controller) auditApps(tx *state.Tx, apps []string) {
	if len(apps) == 0 {
		return
	}
	before := len(tx.Journal())
	for _, name := range apps {
		c.queue.due[name] = true
	}
	c.advanceOperations(tx, c.reconcileDue(tx), false)
	if found := tx.Journal()[before:]; len(found) > 0 {
		c.findings.Add(int64(len(found)))
		c.log.Error("the audit found work that had been missed, which is a bug in belay",
			"changes", len(found), "first", found[0].Name)
	}
}

// Audit looks at every app now. It returns how many changes all audits so far have had to make.
func (c *Controller) Audit(ctx context.Context) (int64, error) {
	err := c.Writer.Do(ctx, func(*state.Tx) error {
		c.audit.all = true
		return nil
	})
	return c.findings.Load(), err
}

// Findings is how many changes the audits have had to make. Any goroutine may call it.
func (c *Controller) Findings() int64 { return c.findings.Load() }
