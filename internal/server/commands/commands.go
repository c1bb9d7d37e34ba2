// Package commands is what users ask of the cluster's apps, tasks and machines: apply, scale, drain, delete and so on.
//
// A command checks the request against the rules, records what is wanted, and begins the operation that its caller can
// wait for, all in one commit. Package control then brings the change about. A command that is refused changes
// nothing, except for a Forget that succeeds in part.
//
// It knows no protocol and no database.
package commands

import "github.com/belay-run/belay/internal/server/control"

// Service runs the commands for one leader.
type Service struct{ *control.Controller }

// New returns the commands whose changes a controller reconciles.
func New(controller *control.Controller) Service { return Service{controller} }
