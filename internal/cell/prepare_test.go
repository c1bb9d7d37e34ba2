package cell

import (
	"testing"

	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/core/model"
)

func TestAnImageKeepsItsOwnHostnameVariable(t *testing.T) {
	in := &instance{Source: logs.Source{App: "web", Index: 2}}
	for _, c := range []struct {
		defaults  model.Defaults
		env, want string
	}{
		{model.Defaults_DEFAULTS_V2, "HOSTNAME=0.0.0.0", "0.0.0.0"},
		{model.Defaults_DEFAULTS_V2, "OTHER=1", "web-2"},
		{model.Defaults_DEFAULTS_UNSPECIFIED, "HOSTNAME=0.0.0.0", "web-2"},
	} {
		image := new(container.Image)
		image.Env = []string{c.env}
		env := in.placeInContainer(new(note), &model.Spec{Defaults: c.defaults}, supplies{image: image})
		if env["HOSTNAME"] != c.want {
			t.Errorf("with %s under %v, HOSTNAME is %q", c.env, c.defaults, env["HOSTNAME"])
		}
	}
}
