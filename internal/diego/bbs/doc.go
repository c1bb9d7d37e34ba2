// Package bbs serves Cloud Foundry Diego's BBS API from belay's state.
//
// It owns the desired LRPs, the domains, and the actual LRPs that are not on belay's cells, whose rules are
// in package external. belay's own slots, apps, cells and tasks it shows in Diego's terms.
//
// Each write is one command, which converges what it touches, so a call takes effect whole or not at all.
// Reads use snapshots. Events are the difference that a commit makes to the listings, in commit order, and
// subscribers pull them, so a slow one holds up nobody. Only the times at which external cells last called
// are kept outside the state. Package records has what is stored.
//
// It reaches the rest of belay through packages commands, control, state and tasks, and none of those imports it.
package bbs
