package cell

import (
	"fmt"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/belay-run/belay/internal/model"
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
	} {
		if args, err := containerArgs(specFrom(t, c.spec), c.image, c.task, note{}.words); err != nil || strings.Join(args, " ") != c.want {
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
		if got := fmt.Sprint(containerPorts(specFrom(t, `extra_ports: "a" `+text), []int32{1, 2}, exposed)); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
