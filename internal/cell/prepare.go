package cell

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/process"
)

// defaultPath is for a cell that was started with none.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// describe works out an instance's surroundings, and changes nothing.
func (a *agent) describe(assignment *apiv1.Assignment, spec *model.Spec, secrets map[string][]byte) (note, error) {
	id, ports := assignment.GetId(), assignment.GetPorts()
	n := note{Checks: checksOf(spec), Task: assignment.GetTask() != nil, Program: spec.GetProgram() != nil}
	if want := 1 + len(spec.GetExtraPorts()); len(ports) != want && !n.Task {
		return n, fmt.Errorf("the server gave it %d ports instead of %d", len(ports), want)
	}
	env := map[string]string{"PATH": defaultPath}
	for _, name := range []string{"PATH", "HOME", "LANG", "TZ"} {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	if n.Program {
		n.Setting.User, n.users = usersOf(spec.GetProgram())
	} else if spec.GetUser() != "" {
		var err error
		if n.Setting.User, env["HOME"], err = process.LookupUser(spec.GetUser()); err != nil {
			return n, err
		}
		if n.Setting.User != nil {
			n.users = []*process.User{n.Setting.User}
		}
	}
	home := a.folder.homeFor(id, n.users)
	n.Setting.Dir = cmp.Or(spec.GetDir(), home.scratch())
	if n.Program {
		n.Setting.Dir, env["HOME"] = home.scratch(), home.scratch()
	}
	if !n.Task {
		n.Address = netip.AddrPortFrom(a.IP, uint16(ports[0]))
	}
	n.Variables = a.variables(assignment, spec, home)
	if m := assignment.GetMember(); m != nil {
		n.Member = membership{Volume: m.GetVolume(), Home: home, StandIn: m.GetStandIn()}
		maps.Copy(n.Variables, a.memberVariables(m, home, n.Setting.User))
	}
	own := maps.Clone(n.Variables)
	err := a.addAddresses(n.Variables, assignment, spec)
	if err != nil {
		return n, err
	}
	if n.private, err = withSecrets(n.Variables, spec.Secrets(), secrets); err != nil {
		return n, err
	}

	for name, value := range spec.GetEnv() {
		env[name] = model.Expand(value, n.private)
	}
	maps.Copy(env, own)
	if port, set := spec.GetEnv()["PORT"]; set && n.Program { // It may point at another of its ports.
		env["PORT"] = model.Expand(port, n.Variables)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		n.Setting.Env = append(n.Setting.Env, name+"="+env[name])
		if len(model.SecretsIn(spec.GetEnv()[name])) > 0 {
			n.SecretNames, n.secretEnv = append(n.SecretNames, name), append(n.secretEnv, name+"="+env[name])
		}
	}
	return n, nil
}

func (a *agent) variables(assignment *apiv1.Assignment, spec *model.Spec, home home) map[string]string {
	variables := map[string]string{"BELAY_IP": a.IP.String(), "BELAY_CELL": a.Name, "BELAY_FILES": home.files()}
	app := assignment.GetApp()
	if task := assignment.GetTask(); task != nil {
		app, variables["BELAY_TASK"] = task.GetApp(), task.GetId()
	} else {
		ports := assignment.GetPorts()
		variables["BELAY_INDEX"] = strconv.Itoa(int(assignment.GetIndex()))
		variables["BELAY_INSTANCE"] = assignment.GetId()
		variables["PORT"] = strconv.Itoa(int(ports[0]))
		for i, name := range spec.GetExtraPorts() {
			variables[model.PortVariable(name)] = strconv.Itoa(int(ports[i+1]))
		}
	}
	if app != "" {
		variables["BELAY_APP"], variables["BELAY_REVISION"] = app, strconv.Itoa(int(assignment.GetRevision()))
	}
	return variables
}

// command finds the program of an instance's command, or of one of its probes.
func (n note) command(command *model.Command) (process.Command, error) {
	if line := command.GetShell(); line != "" {
		return n.Setting.Command([]string{"/bin/sh", "-c", line})
	}
	args := slices.Clone(command.GetArgs())
	for i, arg := range args {
		args[i] = model.Expand(arg, n.Variables)
	}
	return n.Setting.Command(args)
}

// furnish makes an instance's folders and files.
func (f folder) furnish(id string, n note, spec *model.Spec) error {
	home := f.homeFor(id, n.users)
	err := f.makeHome(id, home)
	if err == nil {
		err = writeFiles(home.files(), spec.GetFiles(), n)
	}
	if err == nil && n.Setting.Dir == home.scratch() {
		err = writeFiles(home.scratch(), nil, n)
	}
	if err == nil && len(n.users) > 1 {
		// No one owner would do, so it is shared as /tmp is.
		err = os.Chmod(home.scratch(), fs.ModeSticky|0o777)
	}
	if err != nil {
		return fmt.Errorf("cannot write its files: %w", err)
	}
	return nil
}

// writeFiles makes a folder that only the instance's user can read.
func writeFiles(dir string, files map[string]*model.File, n note) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, file := range files {
		if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		if err := root.WriteFile(name, []byte(model.Expand(file.GetContent(), n.private)), 0o600); err != nil {
			return err
		}
	}
	if len(n.users) == 0 {
		return nil
	}
	user := n.users[0]
	// The folder itself comes last, so that the user cannot change what is being walked.
	err = fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		return root.Lchown(name, int(user.UID), int(user.GID))
	})
	if err != nil {
		return err
	}
	return os.Lchown(dir, int(user.UID), int(user.GID))
}
