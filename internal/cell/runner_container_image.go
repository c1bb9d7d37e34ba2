package cell

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// This file has the rules by which a spec and its image's own settings make up a container.

// containerHome is where a container sees its instance's home.
const containerHome home = "/belay"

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

// volumePath is where a member's container has its volume.
func volumePath(spec *model.Spec, image container.ImageConfig) (string, error) {
	return spec.VolumePath(model.ImageSettings{Volumes: image.Volumes})
}

// invocation is what a container's command is made of.
type invocation struct {
	entrypoint, command []string
	// imageCommand is what the image itself has after the entrypoint.
	imageCommand []string
}

// invoke lays a spec over its image. expand gives a command's words.
func invoke(spec *model.Spec, image container.ImageConfig, expand func(*model.Command) []string) invocation {
	v := invocation{entrypoint: image.Entrypoint, imageCommand: image.Cmd}
	if own := spec.GetImage().GetEntrypoint(); own != nil {
		v.entrypoint = expand(own)
		v.imageCommand = nil
		if own.GetShell() != "" {
			v.entrypoint = append(v.entrypoint, "sh") // So that the command becomes "$@".
		}
	}
	v.command = v.imageCommand
	if spec.GetCommand() != nil {
		v.command = expand(spec.GetCommand())
	}
	return v
}

func (v invocation) args() ([]string, error) {
	if len(v.entrypoint)+len(v.command) == 0 {
		return nil, errors.New("its image has no ENTRYPOINT or CMD; give it a `command`")
	}
	return slices.Concat(v.entrypoint, v.command), nil
}

// taskArgs leaves the entrypoint out where that is the app itself and the task names a program of its own. The
// app would otherwise be started in the task's place. found reports whether a program is in the image's PATH.
func (v invocation) taskArgs(image *model.Image, found func(program string) bool) ([]string, error) {
	if len(v.entrypoint) == 0 || len(v.command) == 0 || strings.HasPrefix(v.command[0], "-") {
		return v.args()
	}
	program := v.command[0]
	isApp := !image.GetTakesCommand() && (len(v.imageCommand) == 0 || strings.HasPrefix(v.imageCommand[0], "-"))
	// After a lone program, a word such as "sync" is more likely its subcommand.
	own := strings.Contains(program, "/") || len(v.entrypoint) > 1 && found(program)
	shellForm := len(v.entrypoint) == 3 && v.entrypoint[1] == "-c" // It takes no arguments.
	if isApp && own || shellForm || slices.Equal(v.entrypoint, v.command[:1]) {
		return v.command, nil
	}
	return v.args()
}

func imageEnvironment(image container.ImageConfig) map[string]string {
	return process.EnvMap(append([]string{"PATH=" + defaultPath}, image.Env...))
}

func hostnameOf(app string, index int32, task bool) string {
	const longest = 63
	suffix := "-" + strconv.Itoa(int(index))
	if task {
		app, suffix = "task", ""
	}
	return strings.ReplaceAll(app[:min(len(app), longest-len(suffix))], "_", "-") + suffix
}

// imageOf returns nil for a plain process.
func (a *agent) imageOf(spec *model.Spec) *model.Image {
	if name := a.StackImages[spec.GetStack()]; name != "" {
		return &model.Image{Name: name}
	}
	return spec.GetImage()
}
