package process

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// EnvMap reads a list of NAME=VALUE. Of two entries with one name, the later counts.
func EnvMap(list []string) map[string]string {
	env := map[string]string{}
	for _, variable := range list {
		if name, value, ok := strings.Cut(variable, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

// EnvList writes variables as NAME=VALUE, sorted by name.
func EnvList(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

// InheritedEnv picks variables from this process's environment. The names are in upper case, and match any case.
func InheritedEnv(names ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(names, strings.ToUpper(name))
	})
}

// SetEnv adds or replaces variables. It does not affect copies of s.
func (s *Setting) SetEnv(more map[string]string) {
	env := EnvMap(s.Env)
	maps.Copy(env, more)
	s.Env = EnvList(env)
}
