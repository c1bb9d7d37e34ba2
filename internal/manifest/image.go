package manifest

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// imageFields reads the settings of a container.
func (d *document) imageFields(s *model.Spec) fields {
	image := func() *model.Image {
		s.Image = cmp.Or(s.Image, new(model.Image))
		return s.Image
	}
	extraPort := func(v value) string {
		name, number, fixed := strings.Cut(d.text(v), ":")
		if !fixed {
			return name
		}
		port, err := strconv.ParseUint(number, 10, 16)
		if err != nil {
			d.fail(v, model.Quote(number)+" is not a port's number", "write it as in admin:9001")
		}
		if image().Ports == nil {
			image().Ports = map[string]int32{}
		}
		image().Ports[name] = int32(port)
		return name
	}
	return fields{
		"image":       func(v value) { image().Name = d.text(v) },
		"port":        func(v value) { image().Port = d.positive(v) },
		"entrypoint":  func(v value) { image().Entrypoint = d.command(v) },
		"pull_secret": func(v value) { image().PullSecret = d.text(v) },
		"scratch": func(v value) {
			image().Scratch = items(d, v, func(v value) string { return path.Clean(d.text(v)) })
		},
		"shm_size":    func(v value) { image().ShmSize = d.size(v) },
		"extra_ports": func(v value) { s.ExtraPorts = items(d, v, extraPort) },
	}
}

func (w *writer) image(image *model.Image) {
	if image == nil {
		return
	}
	w.text("image", image.Pinned())
	w.text("pull_secret", image.PullSecret)
	w.number("port", image.Port, 0)
	if image.Entrypoint != nil && image.Entrypoint.Empty() {
		w.line("entrypoint: []")
	}
	w.command("entrypoint", image.Entrypoint)
	w.list("scratch", image.Scratch)
	if image.ShmSize != 0 {
		w.line("shm_size: " + model.FormatSize(image.ShmSize))
	}
}

func (w *writer) extraPorts(s *model.Spec) {
	var items []string
	for _, name := range s.ExtraPorts {
		if port, fixed := s.Image.GetPorts()[name]; fixed {
			name += ":" + strconv.Itoa(int(port))
		}
		items = append(items, name)
	}
	w.list("extra_ports", items)
}
