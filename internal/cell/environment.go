package cell

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// defaultPath is for a cell that was started with none.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// view is how an instance sees its surroundings. In a container, that differs from how the cell sees them.
type view struct {
	home home
	// ip and ports are where it listens.
	ip    netip.Addr
	ports []int32
	// volume is the path of a member's volume.
	volume string
}

// setVariables sets the variables that belay gives an instance. It needs baseEnv.
func (s *startup) setVariables(cell string, seen view) {
	assignment := s.assignment
	env := map[string]string{"BELAY_IP": seen.ip.String(), "BELAY_CELL": cell, "BELAY_FILES": seen.home.files()}
	app := assignment.GetApp()
	if task := assignment.GetTask(); task != nil {
		app = task.GetApp()
		env["BELAY_TASK"] = task.GetId()
	} else {
		env["BELAY_INDEX"] = strconv.Itoa(int(assignment.GetIndex()))
		env["BELAY_INSTANCE"] = assignment.GetId()
		env["PORT"] = strconv.Itoa(int(seen.ports[0]))
		for i, name := range s.spec.GetExtraPorts() {
			env[model.PortVariable(name)] = strconv.Itoa(int(seen.ports[i+1]))
		}
	}
	if app != "" {
		env["BELAY_APP"] = app
		env["BELAY_REVISION"] = strconv.Itoa(int(assignment.GetRevision()))
	}
	if m := assignment.GetMember(); m != nil {
		env["BELAY_VOLUME"] = seen.volume
		env["BELAY_ADDRESS"] = m.GetAddress()
		env["BELAY_BINARY"] = seen.home.binary()
		env["BELAY_ABOUT"] = seen.home.about()
		env["BELAY_PATH"] = cmp.Or(s.baseEnv["PATH"], defaultPath)
	}
	s.fixedEnv = env
	s.state.Variables = maps.Clone(env)
}

// addAddresses gives a spec's references to apps their values.
func (a *agent) addAddresses(variables map[string]string, assignment *apiv1.Assignment, spec *model.Spec) error {
	ports := map[model.Reference]int32{}
	for _, p := range assignment.GetProxyPorts() {
		ports[model.Reference{App: p.GetApp(), Port: p.GetName()}] = p.GetPort()
	}
	for _, r := range spec.References() {
		if ports[r] == 0 {
			return fmt.Errorf("the server did not give it an address for %s", r.Text())
		}
		maps.Copy(variables, r.Values(netip.AddrPortFrom(model.ProxyIP(a.IP), uint16(ports[r]))))
	}
	return nil
}

// expandEnv works out the instance's environment. The spec's variables replace baseEnv, and fixedEnv replaces both.
func (s *startup) expandEnv() (err error) {
	state := &s.state
	s.values, err = files.WithSecrets(state.Variables, s.spec.Secrets(), s.secrets)
	if err != nil {
		return err
	}
	env := maps.Clone(s.baseEnv)
	state.SecretNames = nil
	for name, value := range s.spec.GetEnv() {
		env[name] = model.Expand(value, s.values)
		if len(model.SecretsIn(value)) > 0 {
			state.SecretNames = append(state.SecretNames, name)
		}
	}
	maps.Copy(env, s.fixedEnv)
	state.Setting.Env = process.EnvList(env)
	return nil
}

// command finds the program of an instance's command, or of one of its probes or hooks.
func (state savedState) command(command *model.Command) (process.Command, error) {
	return state.Setting.Command(state.args(command))
}

func (state savedState) args(command *model.Command) []string {
	if line := command.GetShell(); line != "" {
		return []string{"/bin/sh", "-c", line}
	}
	args := slices.Clone(command.GetArgs())
	for i, arg := range args {
		args[i] = model.Expand(arg, state.Variables)
	}
	return args
}
