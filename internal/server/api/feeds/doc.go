// Package feeds builds what cells, routers and proxies are sent: a cell's assignments and rosters, and the route
// tables. Each message is computed from snapshots alone. It is either complete, or the difference from the snapshot
// that its receiver has to the newest. The streams that carry the messages are in package api.
package feeds
