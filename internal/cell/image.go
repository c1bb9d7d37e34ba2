package cell

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/container"
)

// This file has the rules by which a spec and its image's own settings make up a container.

// inside is where a container sees its instance's home.
const inside home = "/belay"

// containerPorts pairs the ports that the server gave with the container's. Those that the spec and the image
// leave open have the same number on both sides.
func containerPorts(spec *model.Spec, outer []int32, exposed int32) []container.Port {
	ports := make([]container.Port, len(outer))
	for i, port := range outer {
		var own int32
		switch image, numbers := spec.GetImage(), spec.GetProgram().GetPorts(); {
		case spec.GetProgram() != nil && i < len(numbers):
			own = numbers[i]
		case spec.GetProgram() != nil:
		case i > 0:
			own = image.GetPorts()[spec.GetExtraPorts()[i-1]]
		case image.GetIgnoreExposed() || slices.Contains(slices.Collect(maps.Values(image.GetPorts())), exposed):
			own = image.GetPort()
		default:
			own = cmp.Or(image.GetPort(), exposed)
		}
		ports[i] = container.Port{Outer: port, Inner: cmp.Or(own, port)}
	}
	return ports
}

// volumePath is where a member's container has its volume. An image that declares a single one means its data to
// be there, and it would be lost anywhere else.
func volumePath(spec *model.Spec, image ocispec.ImageConfig) string {
	if declared := slices.Collect(maps.Keys(image.Volumes)); spec.GetStateful().GetVolume() == "" && len(declared) == 1 && strings.HasPrefix(declared[0], "/") {
		return declared[0]
	}
	return cmp.Or(spec.GetStateful().GetVolume(), "/belay-volume")
}

// containerArgs is the command of a container's first process. expand gives a command's words.
func containerArgs(spec *model.Spec, image ocispec.ImageConfig, task bool, expand func(*model.Command) []string) ([]string, error) {
	entrypoint, usual := image.Entrypoint, image.Cmd
	if own := spec.GetImage().GetEntrypoint(); own != nil {
		if entrypoint, usual = expand(own), nil; own.GetShell() != "" {
			entrypoint = append(entrypoint, "sh") // So that the command becomes "$@".
		}
	}
	command := usual
	if spec.GetCommand() != nil {
		command = expand(spec.GetCommand())
	}
	if task && spec.GetImage().GetEntrypoint() == nil && standsAlone(command, entrypoint, usual) {
		entrypoint = nil
	}
	if len(entrypoint)+len(command) == 0 {
		return nil, errors.New("its image has no ENTRYPOINT or CMD; give it a `command`")
	}
	return slices.Concat(entrypoint, command), nil
}

// standsAlone reports whether a task's command names a program of its own, where the entrypoint is the app
// itself rather than something that runs a command. The app would otherwise be started in the task's place.
func standsAlone(command, entrypoint, usual []string) bool {
	if len(command) == 0 || len(entrypoint) == 0 {
		return false
	}
	isApp := len(usual) == 0 || strings.HasPrefix(usual[0], "-")
	return command[0] == entrypoint[0] && len(entrypoint) == 1 || isApp && strings.Contains(command[0], "/") && !strings.HasPrefix(command[0], "-")
}

func imageEnvironment(image ocispec.ImageConfig) map[string]string {
	env := map[string]string{"PATH": defaultPath}
	for _, variable := range image.Env {
		if name, value, ok := strings.Cut(variable, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}
