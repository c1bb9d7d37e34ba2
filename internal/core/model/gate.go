package model

// Admitted is the newest revision that an app's instances may have, or zero if there is none yet.
func (a *App) Admitted() int32 {
	if a.GetGate() != nil {
		return a.Gate.Meanwhile
	}
	return a.GetRevision()
}

// Gated reports whether an app's revision is waiting for a release, or for the apps that it refers to.
func (a *App) Gated() bool { return a.GetGate() != nil && !a.Gate.Failed }

// AppliedInstances is the count that an app has once its gate, if any, has opened.
func (a *App) AppliedInstances() int32 {
	if gate := a.GetGate(); gate != nil && gate.Instances != nil {
		return *gate.Instances
	}
	return a.GetInstances()
}
