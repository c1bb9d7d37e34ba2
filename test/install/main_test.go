// Package install tests the ways in which belay gets onto a machine.
package install

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.MainInNamespaces(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns all that a command has printed, which must succeed.
func run(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// in makes a command that runs in a folder, with some more variables.
func in(dir string, env []string, line ...string) *exec.Cmd {
	command := exec.Command(line[0], line[1:]...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	return command
}

// hello asks examples/hello through a router, and returns its answer, which names the instance.
func hello(t *testing.T, router string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+router, nil)
	must(t, err)
	request.Host, request.Close = "localhost", true
	response, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	if !strings.HasPrefix(string(body), "Hello from hello/") {
		t.Fatalf("the router answered %s: %s", response.Status, body)
	}
	return string(body)
}
