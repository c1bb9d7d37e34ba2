package model

// An app has a pending release, stored as its Gate, while its newest revision waits for a release command or for
// other apps. Package rollout has the rules.

// EffectiveRevision is the newest revision that an app's instances may have. It is zero if there is none yet.
func (a *App) EffectiveRevision() int32 {
	if a.GetGate() != nil {
		return a.Gate.Meanwhile
	}
	return a.GetRevision()
}

// ReleasePending reports whether an app's revision waits for a release, or for the apps that it refers to.
// It is false once that wait has failed.
func (a *App) ReleasePending() bool { return a.GetGate() != nil && !a.Gate.Failed }

// AppliedInstances is the count that an app has once its pending release, if any, has succeeded.
func (a *App) AppliedInstances() int32 {
	if gate := a.GetGate(); gate != nil && gate.Instances != nil {
		return *gate.Instances
	}
	return a.GetInstances()
}
