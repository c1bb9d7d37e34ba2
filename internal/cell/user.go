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

// unnamedUser finds whom an instance runs as, and that user's home. It is nil for the cell's own. A member stays
// the owner of its volume, since its data may name that user, as PostgreSQL's does.
func (a *agent) unnamedUser(o order) (user *process.User, home string, err error) {
	if name := a.defaultUser(o.spec); name != "" {
		user, home, err = process.LookupUser(name)
	}
	if err != nil {
		return nil, "", fmt.Errorf("its cell's --default-user is no longer valid: %w", err)
	}
	volume := o.assignment.GetMember().GetVolume()
	if volume == "" || !o.spec.HasV2Defaults() || os.Geteuid() != 0 {
		return user, home, nil
	}
	switch owner := a.volumes.owner(volume); {
	case owner == "" || owner == ownerText(user):
		return user, home, nil
	case owner == ownerText(nil):
		return nil, "", nil
	default:
		return process.LookupUser(owner)
	}
}

// rootMemberApps names the apps of the members that have stayed root for their volumes' sake.
func (a *agent) rootMemberApps() []string {
	a.mu.Lock()
	instances := slices.Collect(maps.Values(a.instances))
	a.mu.Unlock()
	apps := map[string]bool{}
	for _, in := range instances {
		in.mu.Lock()
		if in.keptRoot {
			apps[in.App] = true
		}
		in.mu.Unlock()
	}
	return slices.Sorted(maps.Keys(apps))
}

// ownerText is a user as a volume's label has it.
func ownerText(user *process.User) string {
	uid, gid := ownerOf(user)
	return fmt.Sprintf("%d:%d", uid, gid)
}

// owner is the uid:gid of the process that last had a volume, or is empty. A container's users are not the machine's.
func (v *volumes) owner(id string) string {
	dir := v.shelf.find(id)
	if dir == "" || dir == v.shelf.closed(id) {
		return ""
	}
	v.mu.Lock()
	l, labelled := v.labels[id]
	v.mu.Unlock()
	if l.Owner != "" {
		return l.Owner
	}
	// An empty folder with no label is one whose making was cut short.
	if entries, _ := os.ReadDir(dir); !labelled && len(entries) == 0 {
		return ""
	}
	var stat syscall.Stat_t
	if syscall.Stat(dir, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}

// owns reports whether a user has a folder to itself, as a system account often does not have its home.
func owns(user *process.User, dir string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(dir, &stat) == nil && stat.Uid == user.UID && user.Barrier(dir) == ""
}

// blameUser adds to a failure that speaks of permissions whom it ran as, which its manifest does not show.
func blameUser(report *apiv1.InstanceReport, n note) {
	denied := func(text string) bool { return strings.Contains(strings.ToLower(text), "permission denied") }
	succeeded := report.ExitCode != nil && report.GetExitCode() == 0
	if n.UnnamedUser && !succeeded && (denied(report.GetReason()) || slices.ContainsFunc(report.GetOutput(), denied)) {
		report.Reason += fmt.Sprintf("; it has no `user`, so it runs as %q: give that user access, or set `user`",
			n.Setting.User.Name)
	}
}
