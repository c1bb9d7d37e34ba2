package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// OnChangeRestart is what a manifest calls a file's empty on_change.
const OnChangeRestart = "restart"

// FixNoHandovers is the fix for a setting about handovers in a StatefulApp.
const FixNoHandovers = "remove it: members restart one at a time, and each exits before its replacement starts"

var hookName = nameRule{machineName.form, MaxHookName, machineName.fix}

// stateful holds the rules that tell a StatefulApp from an App.
func (v *validator) stateful(m *Manifest) {
	v.generatedSecrets(m)
	v.number("initial_instances", m.GetInitialInstances(), MaxMembers)
	spec := m.GetSpec()
	s := spec.GetStateful()
	unknownHook := v.liveFiles(spec)
	if s == nil {
		return
	}
	if longest := MaxAppName - len(fmt.Sprint("-", MaxMembers-1)); len(m.Name) > longest && len(m.Name) <= MaxAppName {
		v.refuse("name", fmt.Sprintf("use at most %d characters", longest),
			"the name %s leaves no room for a member's index", Quote(m.Name))
	}
	if spec.Strategy == Strategy_STRATEGY_HANDOVER {
		v.refuse("strategy", FixNoHandovers, "a StatefulApp has no handovers")
	}
	if spec.Surge > 0 {
		v.refuse("surge", FixNoHandovers, "a StatefulApp has no handovers")
	}
	switch {
	case s.Volume == "/":
		v.refuse("volume", "name a folder such as /var/lib/db", "a volume cannot be the root")
	case s.Volume == "/belay" || strings.HasPrefix(s.Volume, "/belay/"):
		v.refuse("volume", "name a folder such as /var/lib/db", "a container has belay's own files under /belay")
	case s.Volume != "":
		v.add("volume", checkDir(s.Volume))
	}
	v.memberNames(m)
	v.hooks(spec, unknownHook)
	for _, guard := range s.Guards() {
		v.command(FieldPath(guard.Name), guard.Command, spec.Env)
	}
	v.duration("guard_timeout", s.GuardTimeout, MinDuration)
	v.compiled(m)
}

// liveFiles checks the files' names and their on_change. It reports whether one names a hook that does not exist.
func (v *validator) liveFiles(spec *Spec) (unknownHook bool) {
	if len(spec.GetFiles()) > MaxFiles {
		return true
	}
	s := spec.GetStateful()
	for _, name := range slices.Sorted(maps.Keys(spec.GetFiles())) {
		at, hook := FieldPath("files").Key(name), spec.Files[name].GetOnChange()
		if top, _, _ := strings.Cut(name, "/"); s != nil && (top == HostsFile || top == MembersFile) {
			v.refuse(at, "choose another name", "belay writes $BELAY_FILES/%s for each member", top)
		}
		switch _, exists := s.GetHooks()[hook]; {
		case hook == "" || exists:
		case s == nil:
			v.refuse(at.Key("on_change"), "write kind: StatefulApp, or remove it", "only a StatefulApp has hooks")
		default:
			unknownHook = true
			v.refuse(at.Key("on_change"), "add it under hooks, or leave on_change out for a restart",
				"there is no hook %s", Quote(hook))
		}
	}
	return unknownHook
}

// hooks checks each hook. If a file names an unknown hook, none is reported as unused, since that name may be a
// misspelling of it.
func (v *validator) hooks(spec *Spec, unknownHook bool) {
	hooks := spec.Stateful.Hooks
	if !v.countWithin("hooks", len(hooks), MaxHooks) {
		return
	}
	named := map[string]bool{}
	for _, file := range spec.Files {
		named[file.GetOnChange()] = true
	}
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		at, hook := FieldPath("hooks").Key(name), hooks[name]
		switch err := hookName.check("hook name", name); {
		case err != nil:
			v.add(at, err)
		case name == OnChangeRestart:
			v.refuse(at, "choose another name", "on_change: restart means a restart, so no hook can be called that")
		case !named[name] && !unknownHook && hook.GetAfter() == Occasion_OCCASION_UNSPECIFIED:
			v.refuse(at, "name it in a file's on_change, or add after: create, scale_up or rollout",
				"nothing would run this hook")
		}
		v.command(at.Key("command"), hook.GetCommand(), spec.Env)
		v.enum(at.Key("run_on"), hook.GetRunOn())
		v.enum(at.Key("after"), hook.GetAfter())
		v.duration(at.Key("timeout"), hook.GetTimeout(), MinDuration)
	}
}
