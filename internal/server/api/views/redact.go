package views

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// Redactor takes the values of env, files and probes' headers out of one app's specs. It numbers the values that each
// entry has had, so that a reader sees which entries changed. A digest would let short values be guessed offline.
type Redactor map[string][]string

func (h Redactor) value(entry, value string) string {
	if !slices.Contains(h[entry], value) {
		h[entry] = append(h[entry], value)
	}
	return fmt.Sprintf("(hidden %d)", slices.Index(h[entry], value)+1)
}

// Spec returns a copy of a spec without its values.
func (h Redactor) Spec(spec *model.Spec) *model.Spec {
	spec = proto.CloneOf(spec)
	for name, value := range spec.Env {
		spec.Env[name] = h.value("env."+name, value)
	}
	for path, file := range spec.Files {
		spec.Files[path] = &model.File{Content: h.value("files."+path, file.GetContent()), OnChange: file.GetOnChange()}
	}
	for field, probe := range map[string]*model.Probe{"ready": spec.Ready, "live": spec.Live} {
		for name, value := range probe.GetHeaders() {
			probe.Headers[name] = h.value(field+"."+name, value)
		}
	}
	if spec.Stateful.GetSource() != "" {
		spec.Stateful.Source = "spec: " + h.value("source", spec.Stateful.Source) + "\n"
	}
	if spec.Image.GetPassword() != "" {
		spec.Image.Password = h.value("password", spec.Image.Password)
	}
	if spec.Program != nil {
		spec.Program = new(model.Program) // Its steps have variables of their own, and URLs with passwords.
	}
	return spec
}

// Manifest is Spec for a manifest, which may be nil.
func (h Redactor) Manifest(m *model.Manifest) *model.Manifest {
	if m == nil {
		return nil
	}
	return &model.Manifest{Name: m.Name, Instances: m.Instances, Routes: m.Routes, Tls: m.Tls, Spec: h.Spec(m.Spec)}
}
