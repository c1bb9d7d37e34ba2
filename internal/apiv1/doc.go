// Package apiv1 is the generated form of the native API: its messages, handlers and clients.
// It shares only the specs with package model.
package apiv1

import "time"

// Heartbeat is the longest that a healthy server or router stays silent.
const Heartbeat = 2 * time.Second

// CellHeartbeat is the same between a cell and a server. These are most of the work of a large cluster at rest.
const CellHeartbeat = 3 * time.Second

// ServerName is the name in every server's certificate. Clients check it in place of the address that
// they dialled, so a server may sit behind any address or proxy.
const ServerName = "server.belay.internal"

// HistoryHeader is in the answer to each call that is not a stream. It names the history that the answer's
// numbers belong to.
const HistoryHeader = "Belay-History"

// UntouchedHeader is in the refusal of a call that reached no leader, and so cannot have changed anything.
const UntouchedHeader = "Belay-Untouched"

// UntilHeartbeat is how long after one heartbeat the next is due. That is on a tenth of a second by the clock, so
// that a server with thousands of cells wakes for them in groups, which costs it far less.
func UntilHeartbeat(every time.Duration, now time.Time) time.Duration {
	const grid = 100 * time.Millisecond
	return every - time.Duration(now.UnixNano()%int64(grid))
}
