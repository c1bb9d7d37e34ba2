package cell

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/volumes"
	"github.com/belay-run/belay/internal/core/model"
)

// This file has the rules for a plain process whose spec names no user.

// defaultUser is empty for the cell's own.
func (a *agent) defaultUser(spec *model.Spec) string {
	if !spec.HasV2Defaults() {
		return ""
	}
	return a.DefaultUser
}

// implicitUser finds whom an instance runs as, and that user's home. It is nil for the cell's own. A member stays
// the owner of its volume, since its data may name that user, as PostgreSQL's does.
func (a *agent) implicitUser(d desiredState) (user *process.User, home string, err error) {
	user, home, err = process.LookupUser(a.defaultUser(d.spec))
	if err != nil {
		return nil, "", fmt.Errorf("its cell's --default-user is no longer valid: %w", err)
	}
	volume := d.assignment.GetMember().GetVolume()
	if volume == "" || !d.spec.HasV2Defaults() || os.Geteuid() != 0 {
		return user, home, nil
	}
	switch owner := a.volumes.Owner(volume); {
	case owner == "" || owner == volumes.OwnerOf(user):
		return user, home, nil
	case owner == volumes.OwnerOf(nil):
		return nil, "", nil
	default:
		return process.LookupUser(owner)
	}
}

// rootMemberApps names the apps of the members that have stayed root for their volumes' sake.
func (a *agent) rootMemberApps() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	apps := map[string]bool{}
	for _, in := range a.instances {
		if state := in.running.Load(); state != nil && state.KeptRoot {
			apps[in.App] = true
		}
	}
	return slices.Sorted(maps.Keys(apps))
}

// owns reports whether a user owns a folder and can reach it. A system account often does not own its home.
func owns(user *process.User, dir string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(dir, &stat) == nil && stat.Uid == user.UID && user.BlockedAt(dir) == ""
}

// explainDefaultUser names the default user in the report of an instance whose output speaks of permissions. The
// manifest does not show that user, so the cause would be hard to find.
func explainDefaultUser(report *apiv1.InstanceReport, state savedState) {
	denied := func(text string) bool { return strings.Contains(strings.ToLower(text), "permission denied") }
	succeeded := report.ExitCode != nil && report.GetExitCode() == 0
	if state.ImplicitUser && !succeeded &&
		(denied(report.GetReason()) || slices.ContainsFunc(report.GetOutput(), denied)) {
		report.Reason += fmt.Sprintf("; it has no `user`, so it runs as %q: give that user access, or set `user`",
			state.Setting.User.Name)
	}
}

// dropsRoot reports whether this process is root, and a default user is someone else.
func dropsRoot(defaultUser string) bool {
	user, _, _ := process.LookupUser(defaultUser) // It is nil unless this process is root.
	return user != nil && user.UID != 0
}
