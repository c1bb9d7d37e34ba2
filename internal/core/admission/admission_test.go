package admission_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/admission"
	"github.com/belay-run/belay/internal/core/model"
)

// store has the stateless app web, and one upload that web has a claim on.
type store struct{ admission.State }

func (store) App(name string) *model.App { return map[string]*model.App{"web": {Name: "web"}}[name] }

func (store) Revision(string, int32) *model.Revision { return &model.Revision{Spec: new(model.Spec)} }

func (store) Upload(digest string) *model.Upload {
	return map[string]*model.Upload{"known": {Size: 1, Claims: map[string]*model.Claim{"web": {}}}}[digest]
}

func manifest(name string, hosts ...string) *model.Manifest {
	m := &model.Manifest{Name: name, Spec: &model.Spec{Command: &model.Command{Shell: "serve"}}}
	for _, host := range hosts {
		m.Routes = append(m.Routes, &model.Route{Host: host})
	}
	return m
}

func TestManifestsThatMeanTheSameAreEqualOnceNormalized(t *testing.T) {
	plain, spelled := manifest("web", "a.test", "b.test"), manifest("web", "b.test", "a.test")
	spelled.Spec = model.WithDefaults(spelled.Spec)
	var results []*model.Manifest
	for _, m := range []*model.Manifest{plain, spelled} {
		result, err := admission.Normalize([]*model.Manifest{m})
		if err != nil {
			t.Fatal(err)
		}
		results = append(results, result...)
	}
	if !proto.Equal(results[0], results[1]) {
		t.Errorf("they differ: %v", results)
	}
	if _, err := admission.Normalize([]*model.Manifest{plain, spelled}); err == nil {
		t.Error("two manifests for one app were accepted")
	}
}

func TestAnAppKeepsItsKind(t *testing.T) {
	for name, accepted := range map[string]bool{"web": false, "new": true} {
		m := manifest(name)
		m.Spec.Stateful = new(model.Stateful)
		if err := admission.CheckKind(store{}, m); (err == nil) != accepted {
			t.Errorf("%s as a stateful app: got %v", name, err)
		}
	}
}

func TestAnAppNamesOnlyASourceThatItHasAClaimOn(t *testing.T) {
	for _, c := range []struct {
		app      string
		source   *model.Source
		accepted bool
	}{
		{"web", nil, true},
		{"web", &model.Source{Digest: "known", Size: 1}, true},
		{"web", &model.Source{Digest: "known", Size: 2}, false},
		{"web", &model.Source{Digest: "unknown", Size: 1}, false},
		{"other", &model.Source{Digest: "known", Size: 1}, false},
	} {
		m := manifest(c.app)
		m.Spec.Source = c.source
		if err := admission.CheckSource(store{}, m); (err == nil) != c.accepted {
			t.Errorf("%s with %v: got %v", c.app, c.source, err)
		}
	}
}
