// Package lifecycle holds the rules for an app's slots: the handover, crashes and their back-off, suspects,
// and when a deploy is done or has failed.
//
// It is pure. An app and its [World] go in and a [Plan] comes out; nothing that goes in is changed.
// [Reconcile] is level-triggered: it looks only at how things are, so a restart, a deploy, a rollback, a
// drain and a rebalance need do no more than make an instance due for replacement.
//
// It guarantees that a ready instance leaves the route table only in the commit in which its replacement
// enters it, unless the user asked otherwise, and that it is released only once the routers have confirmed.
// No instance gets a revision that is behind a gate: see [Meanwhile].
//
// It imports only package model.
package lifecycle
