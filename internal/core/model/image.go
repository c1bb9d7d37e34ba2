package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"google.golang.org/protobuf/proto"
)

const (
	// MaxImageName bounds an image's name, with its tag and its digest.
	MaxImageName = 512
	// MaxScratch bounds the paths under scratch.
	MaxScratch = 64
	// DefaultShmSize is the size of a container's /dev/shm, as in Docker.
	DefaultShmSize = 64 << 20
)

// Pinned is an image's name with the digest that it stood for, if that is known. It is empty for nil.
func (i *Image) Pinned() string {
	if i.GetDigest() == "" {
		return i.GetName()
	}
	name, _, _ := strings.Cut(i.Name, "@")
	return name + "@" + i.Digest
}

// TaskImage is the image of an app's tasks, or nil.
func (s *Spec) TaskImage() *Image {
	image := proto.CloneOf(s.Image)
	if image != nil {
		args := s.Command.GetArgs()
		image.TakesCommand = s.Command.GetShell() != "" || len(args) > 0 && !strings.HasPrefix(args[0], "-")
	}
	return image
}

// ValidateImageName accepts what a registry could have.
func ValidateImageName(name string) error {
	const example = "write one such as postgres:17 or registry.example/web:1"
	if len(name) > MaxImageName {
		return invalid(example, "the image's name is over %d bytes long", MaxImageName)
	}
	if scheme, rest, found := strings.Cut(name, "://"); found {
		return invalid("write "+Quote(rest), "an image's name does not start with %s", Quote(scheme+"://"))
	}
	if _, err := reference.ParseDockerRef(name); err != nil {
		if _, other := reference.ParseDockerRef(strings.ToLower(name)); other == nil {
			return invalid("write the part before the tag in lower case", "%s is not an image's name", Quote(name))
		}
		return invalid(example, "%s is not an image's name", Quote(name))
	}
	return nil
}

func (v *validator) image(s *Spec) {
	image := s.Image
	if image == nil {
		return
	}
	if image.Name == "" {
		v.onlyWithImage(s)
		return
	}
	v.add("image", ValidateImageName(image.Name))
	if image.Digest != "" {
		v.add("image", ValidateImageName(image.Pinned()))
	}
	if image.PullSecret != "" {
		v.add("pull_secret", ValidateSecretName(image.PullSecret))
	}
	if !image.Entrypoint.Empty() {
		v.command("entrypoint", image.Entrypoint, s.Env)
	}
	if v.countWithin("scratch", len(image.Scratch), MaxScratch) {
		for i, path := range image.Scratch {
			v.add(FieldPath("scratch").Index(i), checkDir(path))
		}
	}
	if image.ShmSize < 0 || image.ShmSize > MaxMemory {
		v.refuse("shm_size", "use at most "+FormatSize(MaxMemory), "%s is out of range", FormatSize(image.ShmSize))
	}
	v.number("port", image.Port, 65535)
	taken := map[int32]bool{image.Port: true}
	for _, name := range slices.Sorted(maps.Keys(image.Ports)) {
		port, at := image.Ports[name], slices.Index(s.ExtraPorts, name)
		switch path := FieldPath("extra_ports").Index(max(at, 0)); {
		case at < 0:
			v.refuse("extra_ports", "list it there", "the image has a number for %s, which is not an extra port",
				Quote(name))
		case port < 1 || port > 65535:
			v.refuse(path, "use from 1 to 65535", "%d is not a port's number", port)
		case taken[port]:
			v.refuse(path, "give each its own", "two ports have the number %d", port)
		}
		taken[port] = true
	}
	isCompiled := s.Stateful.GetOrigin() != ""
	if image.Username != "" || image.Password != "" || image.TakesCommand || image.IgnoreExposed && !isCompiled {
		v.refuse("image", "leave them out",
			"username, password, takes_command and ignore_exposed are not for manifests")
	}
}

// onlyWithImage refuses the settings of a container in an app that has no image.
func (v *validator) onlyWithImage(s *Spec) {
	const cause = "only an app with an image has this field"
	before := len(v.errs)
	if s.Image.Port != 0 {
		v.refuse("port", "remove it, and have the app listen on $PORT", cause)
	}
	if s.Image.Entrypoint != nil {
		v.refuse("entrypoint", "put it in command", cause)
	}
	if s.Image.PullSecret != "" {
		v.refuse("pull_secret", "remove it", cause)
	}
	if len(s.Image.Scratch) > 0 {
		v.refuse("scratch", "remove it; a process without dir runs in a scratch folder", cause)
	}
	if s.Image.ShmSize != 0 {
		v.refuse("shm_size", "remove it; a process has the machine's /dev/shm", cause)
	}
	if len(s.Image.Ports) > 0 {
		v.refuse("extra_ports", "write only the names, and have the app listen on $PORT_NAME",
			"only an app with an image chooses its ports' numbers")
	}
	if len(v.errs) == before {
		v.refuse("image", "write one such as postgres:17, or remove it", "the image has no name")
	}
}
