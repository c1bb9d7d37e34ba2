// Package state holds the cluster's state in memory, its single writer and its ordered log. It knows
// what is stored and how that is indexed, but no command and no rule.
//
// The writer takes every command that queued during the last commit, applies each to an overlay, lets
// the reconciler finish the job, and stores the changes with their events in one transaction. Then it
// publishes the snapshot, wakes the watchers and replies, in that order. Refusals wait for the commit
// too, since they may rest on it. After a commit that failed, whose outcome is unknown, it reloads.
//
// Each load begins a term with a random ID, and the store keeps the line of terms. So a snapshot can tell
// whether a commit that someone has seen is one of its own, or was lost in a restore or a failover.
//
// Snapshots and the values in them never change, so readers take no lock and never hold up the writer.
//
// It knows only belay's own records. Other packages add theirs with [Register] and [RegisterExtension]. Databases
// implement [Store].
package state
