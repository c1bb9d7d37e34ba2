// Package members holds the rules for stateful apps: which member stops next, what must be asked first, when
// a hook runs, and how long endpoints and volumes are kept.
//
// It is pure. An app and its [World] go in and a [Plan] comes out; nothing that goes in is changed.
// [Reconcile] is level-triggered, so a newer spec or a new server simply takes the next step that is due.
//
// It guarantees that a volume has at most one instance, that a hook is sent only while its app is settled
// and holds back every stop until it has ended, and that an endpoint outlives its users.
//
// It imports model, and lifecycle for what members share with other instances. It knows no particular app.
package members
