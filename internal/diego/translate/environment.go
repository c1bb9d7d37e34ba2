package translate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// environment keeps a user's values from being expanded, and puts ours on top of them. A PORT that names a
// container port becomes its host port where there is no container, so that an app which listens on $PORT needs no
// change.
func (t *translator) environment(variables []*diego.EnvironmentVariable, ours map[string]string) map[string]string {
	env := map[string]string{}
	for _, variable := range variables {
		if variable.GetName() != "" {
			env[variable.Name] = model.Escape(variable.Value)
		}
	}
	if port, err := strconv.ParseUint(env["PORT"], 10, 32); err == nil && slices.Contains(t.ports, uint32(port)) {
		env["PORT"] = t.ports.listenVariable(uint32(port))
	}
	maps.Copy(env, ours)
	return env
}

// networkVariables are those that Diego gives tasks and instances alike.
func (t *translator) networkVariables() map[string]string {
	var mappings []string
	for _, port := range t.ports {
		mappings = append(mappings,
			fmt.Sprintf(`{"external":%s,"internal":%d}`, "${"+model.OuterPort(t.ports.name(port))+"}", port))
	}
	port, address := "", ""
	if len(t.ports) > 0 {
		port = "${" + model.OuterPort("") + "}"
		address = "${" + model.OuterIP + "}:" + port
	}
	return map[string]string{
		"CF_INSTANCE_IP":          "${" + model.OuterIP + "}",
		"CF_INSTANCE_INTERNAL_IP": "${" + model.InnerIP + "}",
		"CF_INSTANCE_PORT":        port,
		"CF_INSTANCE_ADDR":        address,
		"CF_INSTANCE_PORTS":       "[" + strings.Join(mappings, ",") + "]",
	}
}

func (t *translator) instanceVariables() map[string]string {
	env := t.networkVariables()
	for _, prefix := range []string{"", "CF_"} {
		env[prefix+"INSTANCE_GUID"] = "${BELAY_INSTANCE}"
		env[prefix+"INSTANCE_INDEX"] = "${BELAY_INDEX}"
	}
	return env
}
