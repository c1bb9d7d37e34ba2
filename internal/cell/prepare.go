package cell

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// defaultPath is for a cell that was started with none.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// describe works out an instance's surroundings, and changes nothing. innerIP is its container's, once that is made.
func (in *instance) describe(o order, s supplies, innerIP netip.Addr) (note, error) {
	a, assignment, spec, ports := in.agent, o.assignment, o.spec, o.assignment.GetPorts()
	n := note{Checks: checksOf(spec), Task: assignment.GetTask() != nil, Program: spec.GetProgram() != nil}
	n.follow(o)
	n.StopSignal = stopSignalOf(o, s)
	n.Room = room{
		Ports:  ports,
		Memory: spec.GetMemory(),
		Limit:  spec.GetMemoryLimit(),
		Task:   assignment.GetTask().GetId(),
	}
	if want := 1 + len(spec.GetExtraPorts()); len(ports) != want && !n.Task {
		return n, fmt.Errorf("the server gave it %d ports instead of %d", len(ports), want)
	}
	if !n.Task {
		n.Address = netip.AddrPortFrom(a.IP, uint16(ports[0]))
	}
	var env map[string]string
	var err error
	if s.image != nil {
		env = in.placeInContainer(&n, spec, s)
	} else {
		env, err = in.placeOnMachine(&n, o)
		if err != nil {
			return n, err
		}
	}
	home := a.folder.homeFor(in.Instance, n)
	seen := home
	if n.contained() {
		seen = inside
	}
	n.Variables = a.variables(assignment, spec, seen, n.Lodging)
	if m := assignment.GetMember(); m != nil {
		n.Member = membership{Volume: m.GetVolume(), Home: home, StandIn: m.GetStandIn()}
		maps.Copy(n.Variables, a.memberVariables(m, seen, n.access()))
		if n.contained() {
			n.Variables["BELAY_PATH"] = env["PATH"]
			n.Variables["BELAY_VOLUME"], err = volumePath(spec, s.image.ImageConfig)
		}
	}
	if err != nil {
		return n, err
	}
	own := maps.Clone(n.Variables)
	if n.Program {
		maps.Copy(n.Variables, outerVariables(spec, ports, a.IP, cmp.Or(innerIP, a.IP)))
	}
	if err := a.addAddresses(n.Variables, assignment, spec); err != nil {
		return n, err
	}
	n.private, err = withSecrets(n.Variables, spec.Secrets(), o.secrets)
	if err != nil {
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

// placeOnMachine gives a plain process its user and its folder, and returns the environment that it starts from.
func (in *instance) placeOnMachine(n *note, o order) (env map[string]string, err error) {
	spec := o.spec
	env = map[string]string{"PATH": defaultPath}
	for _, name := range []string{"PATH", "HOME", "LANG", "TZ"} {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	var usersHome string
	switch {
	case n.Program:
		n.Setting.User, n.users = usersOf(spec.GetProgram())
	case spec.GetUser() != "":
		n.Setting.User, usersHome, err = process.LookupUser(spec.GetUser())
	default:
		n.Setting.User, usersHome, err = in.agent.unnamedUser(o)
		n.UnnamedUser = n.Setting.User != nil
		n.KeptRoot = !n.UnnamedUser && in.agent.defaultUser(spec) != ""
	}
	if err != nil {
		return nil, err
	}
	if n.Setting.User != nil && !n.Program {
		n.users = []*process.User{n.Setting.User}
	}
	home := in.agent.folder.homeFor(in.Instance, *n)
	n.Setting.Dir = cmp.Or(spec.GetDir(), home.scratch())
	n.homeless = n.UnnamedUser && !owns(n.Setting.User, usersHome)
	switch {
	case n.Program:
		n.Setting.Dir, env["HOME"] = home.scratch(), home.scratch()
	case n.homeless:
		env["HOME"] = home.userHome()
	case usersHome != "":
		env["HOME"] = usersHome
	}
	return env, nil
}

// placeInContainer is placeOnMachine for an image. The container's runtime sets HOME, unless something else has.
func (in *instance) placeInContainer(n *note, spec *model.Spec, s supplies) map[string]string {
	n.Setting.User, n.Setting.Dir = s.user, path.Join("/", cmp.Or(spec.GetDir(), s.image.WorkingDir))
	n.Lodging = lodging{
		Hostname: hostnameOf(in.App, in.Index, n.Task),
		Ports:    containerPorts(spec, n.Room.Ports, imagePort(spec, s.image)),
		Listens:  spec.GetImage().GetPort() != 0,
	}
	if s.user != nil {
		n.users = []*process.User{s.user}
	}
	n.takeHealthcheck(spec, s.image.ImageConfig)
	env := imageEnvironment(s.image.ImageConfig)
	if _, set := env["HOSTNAME"]; !set || !spec.HasV2Defaults() {
		env["HOSTNAME"] = n.Lodging.Hostname
	}
	return env
}

// outerVariables say how a program is reached from outside its container, if it has one, and which address it has
// inside.
func outerVariables(spec *model.Spec, ports []int32, outer, inner netip.Addr) map[string]string {
	variables := map[string]string{model.OuterIP: outer.String(), model.InnerIP: inner.String()}
	for i, name := range slices.Concat([]string{""}, spec.GetExtraPorts())[:len(ports)] {
		variables[model.OuterPort(name)] = strconv.Itoa(int(ports[i]))
	}
	return variables
}

func (a *agent) variables(assignment *apiv1.Assignment, spec *model.Spec, home home, l lodging) map[string]string {
	variables := map[string]string{"BELAY_IP": a.IP.String(), "BELAY_CELL": a.Name, "BELAY_FILES": home.files()}
	if l.Hostname != "" {
		variables["BELAY_IP"] = netip.IPv4Unspecified().String()
	}
	app := assignment.GetApp()
	if task := assignment.GetTask(); task != nil {
		app, variables["BELAY_TASK"] = task.GetApp(), task.GetId()
	} else {
		ports := slices.Clone(assignment.GetPorts())
		for i, port := range l.Ports {
			ports[i] = port.Inner
		}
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
	return n.Setting.Command(n.words(command))
}

func (n note) words(command *model.Command) []string {
	if line := command.GetShell(); line != "" {
		return []string{"/bin/sh", "-c", line}
	}
	args := slices.Clone(command.GetArgs())
	for i, arg := range args {
		args[i] = model.Expand(arg, n.Variables)
	}
	return args
}

// furnish makes an instance's folders and files.
func (f folder) furnish(id string, n note, spec *model.Spec) error {
	home := f.homeFor(id, n)
	err := f.makeHome(id, home)
	if err == nil {
		err = writeFiles(home.files(), spec.GetFiles(), n)
	}
	if err == nil && n.Setting.Dir == home.scratch() {
		err = writeFiles(home.scratch(), nil, n)
	}
	if err == nil && n.homeless {
		err = writeFiles(home.userHome(), nil, n)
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

// access says who may read an instance's files and its volume.
type access struct {
	// user is nil for the cell's own.
	user *process.User
	// contained opens the files to all of a container's users, since many images start as one and go on as
	// another. It keeps them, and the volume, in a folder that is closed to the machine's own users.
	contained bool
}

func (n note) access() access { return access{n.Setting.User, n.contained()} }

func (a access) modes() (file, folder fs.FileMode) {
	if a.contained {
		return 0o644, 0o755
	}
	return 0o600, 0o700
}

// writeFiles makes a folder that only the instance can read.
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
	if len(n.users) == 0 && !n.contained() {
		return nil
	}
	uid, gid := ownerOf(cmp.Or(n.users...))
	fileMode, folderMode := n.access().modes()
	// The folder itself comes last, so that the user cannot change what is being walked.
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		mode := fileMode
		if entry.IsDir() {
			mode = folderMode
		}
		return errors.Join(root.Chmod(name, mode), root.Lchown(name, uid, gid))
	})
	if err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, folderMode), os.Lchown(dir, uid, gid))
}
