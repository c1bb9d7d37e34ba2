package program

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// LookupUser finds a step's user, and the folder at which the step's relative paths start.
func (p Plan) LookupUser(name string) (user *process.User, home string, err error) {
	if p.Container == nil {
		user, _, err = process.LookupUser(name)
		return user, p.Scratch, err
	}
	if name == "" && p.ImageUser != nil {
		name = p.ImageUser.Name
	}
	err = p.Container.InRoot(func() (err error) {
		user, home, err = process.LookupImageUser(cmp.Or(name, "root"))
		if err != nil && slices.Contains(p.Program.GetOptionalUsers(), name) {
			const nobody = "65534:65534"
			user, _, err = process.LookupImageUser(nobody)
			home = "/home/" + name
		}
		if err != nil {
			return err
		}
		_, missing := os.Stat(home)
		if missing != nil && os.MkdirAll(home, 0o755) == nil { //nolint:gosec // As homes are.
			_ = os.Lchown(home, int(user.UID), int(user.GID))
		}
		return nil
	})
	return user, home, err
}

func groupsOf(user *process.User) []int {
	groups := make([]int, len(user.Groups))
	for i, group := range user.Groups {
		groups[i] = int(group)
	}
	return groups
}

// asUser runs do in the steps' file system, with only a user's rights to it. That holds only on do's own goroutine.
func (p Plan) asUser(user *process.User, do func() error) error {
	return p.Container.InRoot(func() error {
		if user == nil {
			return do()
		}
		// These calls change one thread.
		err := unix.Setgroups(groupsOf(user))
		_, _ = unix.SetfsgidRetGid(int(user.GID))
		_, _ = unix.SetfsuidRetUid(int(user.UID))
		// They report no failure, so only asking again tells.
		gid, _ := unix.SetfsgidRetGid(-1)
		uid, _ := unix.SetfsuidRetUid(-1)
		if err != nil || uint32(gid) != user.GID || uint32(uid) != user.UID {
			return fmt.Errorf("this cell may not act as user %q", user.Name)
		}
		return do()
	})
}

// userFields lists the field of each step that names a user, main's first.
func userFields(p *model.Program) []*string {
	var fields []*string
	var visit func(...*model.Step)
	visit = func(steps ...*model.Step) {
		for _, step := range steps {
			switch kind := step.GetKind().(type) {
			case nil:
			case *model.Step_Run:
				fields = append(fields, &kind.Run.User)
			case *model.Step_Download:
				fields = append(fields, &kind.Download.User)
			case *model.Step_Upload:
				fields = append(fields, &kind.Upload.User)
			default:
				visit(step.GetTimeout().GetStep(), step.GetAttempt(), step.GetAnnounce().GetStep())
				visit(step.GetSerial().GetSteps()...)
				visit(step.GetParallel().GetSteps()...)
				visit(step.GetCodependent().GetSteps()...)
			}
		}
	}
	visit(p.GetMain(), p.GetSetup(), p.GetMonitor())
	visit(p.GetSidecars()...)
	return fields
}

// Users lists, once each, the users that a program's steps name, main's first. The cell's own is "", which is the
// only one if no step has a user.
func Users(p *model.Program) (users []string) {
	for _, field := range userFields(p) {
		if !slices.Contains(users, *field) {
			users = append(users, *field)
		}
	}
	if users == nil {
		return []string{""}
	}
	return users
}

// WithDefaultUsers returns a spec whose steps have the cell's default user, which is empty for its own, where they name
// none. That user also replaces the optional users that this cell does not have, but never with root.
func WithDefaultUsers(spec *model.Spec, defaultUser string) *model.Spec {
	substitute := defaultUser
	if user, _, _ := process.LookupUser(substitute); os.Geteuid() == 0 && (user == nil || user.UID == 0) {
		substitute = "nobody"
	}
	replacements := map[string]string{"": defaultUser}
	for _, name := range spec.GetProgram().GetOptionalUsers() {
		if _, _, err := process.LookupUser(name); err != nil {
			replacements[name] = substitute
		}
	}
	spec = proto.CloneOf(spec)
	for _, field := range userFields(spec.Program) {
		if name, replaced := replacements[*field]; replaced {
			*field = name
		}
	}
	return spec
}
