package cell

import (
	"fmt"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/core/model"
)

func specFrom(t *testing.T, text string) *model.Spec {
	t.Helper()
	spec := new(model.Spec)
	if err := prototext.Unmarshal([]byte(text), spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestAContainersCommand(t *testing.T) {
	wrapped := ocispec.ImageConfig{Entrypoint: []string{"/entry.sh"}, Cmd: []string{"serve"}}
	direct := ocispec.ImageConfig{Entrypoint: []string{"/app"}, Cmd: []string{"--quiet"}}
	node := ocispec.ImageConfig{Entrypoint: []string{"node", "server.js"}}
	shellForm := ocispec.ImageConfig{Entrypoint: []string{"/bin/sh", "-c", "node server.js"}, Cmd: []string{"x"}}
	for _, c := range []struct {
		image      ocispec.ImageConfig
		task       bool
		spec, want string
	}{
		{wrapped, false, ``, "/entry.sh serve"},
		{wrapped, false, `command {args: "work"}`, "/entry.sh work"},
		{wrapped, false, `command {shell: "a|b"}`, "/entry.sh /bin/sh -c a|b"},
		{wrapped, false, `image {entrypoint {args: "/own"}}`, "/own"},
		{wrapped, false, `image {entrypoint {}} command {args: "work"}`, "work"},
		{wrapped, false, `image {entrypoint {shell: "exec"}} command {args: "work"}`, "/bin/sh -c exec sh work"},
		{direct, false, `command {args: "/data"}`, "/app /data"},
		{wrapped, true, `command {args: "./migrate"}`, "/entry.sh ./migrate"},
		{direct, true, `command {args: "migrate"}`, "/app migrate"},
		{direct, true, `command {args: "--from=/a"}`, "/app --from=/a"},
		{direct, true, `command {args: "./migrate"}`, "./migrate"},
		{direct, true, `command {shell: "migrate"}`, "/bin/sh -c migrate"},
		{wrapped, true, `command {args: ["/entry.sh", "migrate"]}`, "/entry.sh migrate"},
		{direct, true, `command {args: "npm"}`, "/app npm"},
		{direct, true, `command {args: "./migrate"} image {takes_command: true}`, "/app ./migrate"},
		{node, true, `command {args: ["npm", "run"]}`, "npm run"},
		{node, true, `command {args: "migrate"}`, "node server.js migrate"},
		{shellForm, true, `command {args: "migrate"}`, "migrate"},
	} {
		spec := specFrom(t, c.spec)
		v := invoke(spec, container.ImageConfig{ImageConfig: c.image}, savedState{}.args)
		args, err := v.args()
		if c.task {
			args, err = v.taskArgs(spec.Image, func(program string) bool { return program == "npm" })
		}
		if err != nil || strings.Join(args, " ") != c.want {
			t.Errorf("%+v gives %q and %v", c, args, err)
		}
	}
}

func TestAContainersPorts(t *testing.T) {
	const exposed = 80
	for text, want := range map[string]string{
		``:                                    "[{1 80} {2 2}]",
		`image {port: 8080}`:                  "[{1 8080} {2 2}]",
		`image {ignore_exposed: true}`:        "[{1 1} {2 2}]",
		`image {ports {key: "a" value: 9}}`:   "[{1 80} {2 9}]",
		`image {ports {key: "a" value: 80}}`:  "[{1 1} {2 80}]",
		`program {ports: [8080, 0]} image {}`: "[{1 8080} {2 2}]",
	} {
		got := fmt.Sprint(containerPorts(specFrom(t, `extra_ports: "a" `+text), []int32{1, 2}, exposed))
		if got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestAVolumeIsNotLeftToAGuess(t *testing.T) {
	var image container.ImageConfig
	image.Volumes = map[string]struct{}{"/data/db": {}, "/data/config": {}}
	_, err := volumePath(new(model.Spec), image)
	if err == nil || !strings.Contains(err.Error(), "/data/config, /data/db") {
		t.Errorf("with two volumes, the error is %v", err)
	}
	if path, err := volumePath(specFrom(t, `stateful {volume: "/data"}`), image); path != "/data" {
		t.Errorf("the manifest's volume gives %q and %v", path, err)
	}
}

func TestAnImageKeepsItsOwnHostnameVariable(t *testing.T) {
	in := &instance{Source: logs.Source{App: "web", Index: 2}, agent: new(agent)}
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
		s := &startup{
			desiredState: desiredState{spec: &model.Spec{Defaults: c.defaults}},
			state:        savedState{Reserved: reservation{Ports: []int32{1}}},
		}
		if err := (&containerRunner{commandRunner: commandRunner{in}, image: image}).place(s); err != nil {
			t.Fatal(err)
		}
		env := s.baseEnv
		if env["HOSTNAME"] != c.want {
			t.Errorf("with %s under %v, HOSTNAME is %q", c.env, c.defaults, env["HOSTNAME"])
		}
	}
}
