// Package members holds the rules for stateful apps: which member stops next, which guards must agree first, when
// a hook runs, and how long endpoints and volumes are kept. It knows no particular app.
//
// It is pure. An [App] goes in and a plan comes out, and nothing that goes in is changed. [Reconcile] looks only at
// how things are, so a newer spec or a new server simply takes the next step that is due.
//
// It guarantees that a volume has at most one instance, that a hook starts only while its app is settled and holds
// back every stop until it has ended, and that an endpoint outlives its users.
//
// Package rollout says which revision a member should have, and package lifecycle has what members share with
// other instances.
package members
