package keeper

import (
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

// This file and relay.go make up for a keeper of an older belay, which a busy cell may keep for ever.

// The versions of the protocol that brought these features.
const (
	stopSignalVersion = 3
	policyVersion     = 4
)

// IsOld reports whether the keeper may be unable to change a stop timeout.
func (c *Client) IsOld() bool {
	kc := c.connection.Load()
	return kc == nil || kc.predates(policyVersion)
}

// predates reports whether there is a keeper, and its protocol is older than a version.
func (kc *connection) predates(version int) bool { return kc != nil && kc.version < version }

// stopForOldKeeper does the part of a stop that the keeper cannot, and reports whether that was all of it. If the
// agent ends first, the next one begins such a stop again.
//
// A plain process that has no relay cannot be given more time than its launch had. The keeper must stop it, or
// would kill its children as soon as it exits. So the server replaces such a process to give it more.
func (c *Client) stopForOldKeeper(id string, signal syscall.Signal, timeout time.Duration) (complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kc := c.connection.Load()
	if kc == nil {
		return false
	}
	record := c.records[id]
	signalUnknown := record.StopSignal == 0 && signal != 0
	timeoutUnknown := kc.predates(policyVersion) && timeout != record.StopTimeout
	killAt := process.Uptime() + timeout
	switch {
	case record.IsInit() && (signalUnknown || timeoutUnknown):
		go record.Container.Init.AwaitInit(process.StopWithin(signal, timeout).Now(), record.Container.StopSignal)
		complete = true
	case timeoutUnknown && signalUnknown: // It runs under a relay.
		record.Leader.Signal(syscall.SIGTERM)
		time.AfterFunc(timeout, record.Kill)
		complete = true
	case timeoutUnknown && timeout < record.StopTimeout:
		time.AfterFunc(timeout, record.Kill)
	default:
		return false
	}
	record.StopTimeout = timeout
	record.KillAt = killAt
	c.update([]Record{record})
	return complete
}

// withOwnStop adds to a record from the keeper what only stopForOldKeeper knows. It needs mu.
func (c *Client) withOwnStop(record Record) Record {
	last, known := c.records[record.Instance]
	if last.KillAt != 0 {
		record.KillAt = last.KillAt
		record.StopTimeout = last.StopTimeout
	}
	if c.IsOld() && record.Ended && record.KillAt != 0 {
		// This keeper may not say whether the instance was killed, but the time of the end shows it.
		late := known && !last.Ended && process.Uptime() >= record.KillAt
		record.Killed = record.Killed || last.Killed || late
	}
	return record
}
