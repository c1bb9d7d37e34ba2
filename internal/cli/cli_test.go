package cli

import (
	"bytes"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/client"
)

func belay(line string, daemons ...*cobra.Command) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	code = execute(Root(daemons...), strings.Fields(line), &out, &errs)
	return code, out.String(), errs.String()
}

func TestWrongCommandLinesExit2(t *testing.T) {
	t.Setenv("BELAY_CONFIG", filepath.Join(t.TempDir(), "none"))
	for line, want := range map[string]string{
		"restrat web":         "Did you mean this?\n\trestart",
		"rm web":              "delete",
		"help nonsense":       `unknown command "nonsense"`,
		"help token nonsense": `unknown command "nonsense"`,
		"token":               "belay token create",

		"token create":                              "--role is missing",
		"token create --role root":                  "use admin or deploy or read or cell",
		"token create --role admin --app web":       "only a deploy or a read token",
		"token create --role read --app=":           "--app names no app",
		"token create --role read --app a,,b":       "not a valid app name",
		"token create --role read --expires 0s":     "--expires",
		"token create --role read --expires=":       "--expires",
		"token create --role read --expires 99999d": "--expires",
		"token create --role read --name a;b":       "not a valid token name",
		"token revoke":                              "is missing",
		"token revoke belay1_cut":                   "neither a token nor",
		"completion":                                "the shell is missing",
		"completion csh":                            `no completion for "csh"`,
		"ps --wide":                                 "unknown flag: --wide",
		"ps -o yaml":                                "use text or json",
		"ps a b":                                    `unexpected argument "b"`,
		"status":                                    "APP is missing; the form is: belay status APP\n",
		"status ../etc":                             `"../etc"`,
		"status \x1b[2J":                            `\x1b[2J`,
		"ps --\x1b[2J":                              `\x1b[2J`,
		"apply":                                     "-f is missing",
		"apply web.yaml":                            "put -f before each file",
		"plan -f x --var novalue":                   "KEY=VALUE",
		"scale web":                                 "N is missing",
		"scale web -1": "-1 is not a flag, and no argument may be negative; " +
			"the form is: belay scale APP N",
		"token burn":                     `unknown command "burn" for "belay token"; use create, ls or revoke`,
		"rollback web -12":               "-12 is not a flag, and no argument may be negative",
		"scale web -x":                   "unknown shorthand flag",
		"scale web many":                 "from 0 to 10000",
		"scale web 10001":                "from 0 to 10000",
		"scale web 4294967297":           "from 0 to 10000",
		"restart web/":                   `the index ""`,
		"restart web/-1":                 `the index "-1"`,
		"restart web --timeout 5":        "missing unit",
		"restart web --timeout -5s":      "negative",
		"rollback web 0":                 `the revision "0"`,
		"drain a/b":                      `"a/b"`,
		"drain a --discard-volume db":    "db names no member",
		"forget a --discard-volume db/x": `the index "x"`,
		"endpoints a/b":                  `"a/b"`,
		"volume":                         "belay volume ls",
		"volume create":                  `unknown command "create"`,
		"volume ls db/0":                 `"db/0"`,
		"volume rm":                      "ID or APP/INDEX is missing",
		"volume rm db/0 db/":             `the index ""`,
		"volume rm ..":                   "not a valid volume ID",
		"run web":                        "the command is missing",
		"run web ./server":               "put -- before the command",
		"run -- ./server":                "NAME is missing",
		"run Web -- x":                   `"Web"`,
		"run web -n x -- x":              "instance count",
		"run web -e A -- x":              "KEY=VALUE",
		"run web --memory lots -- x":     "--memory",
		"run web --route a.test:80 -- x": "has a port",
		"exec web/0":                     "the command is missing",
		"exec web/0 -- \xff":             "not valid UTF-8",
		"task":                           "belay task run",
		"task stop":                      `unknown command "stop"`,
		"task run":                       "the command is missing",
		"task run ./migrate":             "put -- before the command",
		"task run web -- x":              `unexpected argument "web"`,
		"task run --app= -- x":           "not a valid app name",
		"task run --app web --dir= -- x": "--dir is empty",
		"task run -e 1=2 -- x":           `"1"`,
		"task run --memory lots -- x":    "--memory",
		"task ls a/b":                    `"a/b"`,
		"task logs":                      "ID is missing",
		"task cancel ../x":               "not a valid task ID",
		"ps " + strings.Repeat("a", 201): "up to 200",
		"logs web --tail some":           "line count",
		"events --since yesterday":       "not an event's number",
	} {
		code, stdout, stderr := belay(line)
		if code != 2 || stdout != "" || !strings.Contains(stderr, want) || !strings.HasSuffix(stderr, " --help`.\n") {
			t.Errorf("%q: exit %d, stdout %q, stderr %q; want exit 2 and %q", line, code, stdout, stderr, want)
		}
	}
}

func TestADaemonsErrorSetsTheExitCode(t *testing.T) {
	for _, c := range []struct {
		line string
		err  error
		want int
	}{
		{"serve", nil, 0},
		{"serve", errors.New("the port is taken"), 1},
		{"serve", Usagef("--join is missing"), 2},
		{"serve extra", nil, 2},
	} {
		daemon := &cobra.Command{
			Use:  "serve",
			Args: cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error { return c.err },
		}
		if code, _, stderr := belay(c.line, daemon); code != c.want || !strings.Contains(stderr, Describe(c.err)) {
			t.Errorf("%+v: exit %d, stderr %q", c, code, stderr)
		}
	}
}

// listenAsServer points the commands at a listener that is no belay server.
func listenAsServer(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	useConfig(t, client.Config{
		Addresses: []string{listener.Addr().String()},
		Token:     token.New(token.Fingerprint(nil)).Text(),
	})
	return listener
}

func useConfig(t *testing.T, config client.Config) {
	t.Helper()
	data, err := config.Marshal()
	path := filepath.Join(t.TempDir(), client.ConfigFile)
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("BELAY_CONFIG", path)
}

// answerWith points the commands at a listener that says this, and hangs up.
func answerWith(t *testing.T, text string) {
	t.Helper()
	listener := listenAsServer(t)
	var server sync.WaitGroup
	server.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1<<16))
			_, _ = conn.Write([]byte(text))
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		server.Wait()
	})
}

var commandsOfEachKind = []string{
	"ps", "restart web", "run web -- x", "events -f", "logs -f web", "exec web -- x", "task run -- x",
	"task logs -f t", "task cancel t",
}

func TestNoServerFailsAtOnceWithAdvice(t *testing.T) {
	answerWith(t, "HTTP/1.1 400 Bad Request\r\n\r\n")
	for _, line := range commandsOfEachKind {
		code, stdout, stderr := belay(line)
		if code != 1 || stdout != "" || !strings.Contains(stderr, "cannot reach a server at 127.0.0.1:") ||
			!strings.Contains(stderr, "`belay up`") || strings.Contains(stderr, "may not have been stored") {
			t.Errorf("%q: exit %d, stdout %q, stderr %q", line, code, stdout, stderr)
		}
	}
}

func TestNamesFromTheBBSAPIAreAccepted(t *testing.T) {
	answerWith(t, "HTTP/1.1 400 Bad Request\r\n\r\n")
	name := "Guid_" + strings.Repeat("-", 195)
	for _, line := range []string{
		"ps APP", "status APP", "history APP", "logs APP/1", "exec APP/1 -- x", "restart APP", "task ls APP",
	} {
		code, _, stderr := belay(strings.Replace(line, "APP", name, 1))
		if code != 1 || !strings.Contains(stderr, "cannot reach a server") {
			t.Errorf("%q: exit %d, stderr %q", line, code, stderr)
		}
	}
}

func TestHangingUpFailsAtOnce(t *testing.T) {
	answerWith(t, "")
	for _, line := range commandsOfEachKind {
		if code, stdout, stderr := belay(line); code != 1 || stdout != "" || !strings.Contains(stderr, "server") {
			t.Errorf("%q: exit %d, stdout %q, stderr %q", line, code, stdout, stderr)
		}
	}
}

func TestAFrozenServerEndsInATimeout(t *testing.T) {
	listenAsServer(t)
	code, _, stderr := belay("restart web --timeout 50ms")
	if code != 3 || !strings.Contains(stderr, "timed out after 50ms, waiting for the server's answer") {
		t.Errorf("exit %d, stderr %q", code, stderr)
	}
	if code, _, stderr := belay("task run --timeout 50ms -- x"); code != 3 ||
		!strings.Contains(stderr, "may or may not have been stored") {
		t.Errorf("task run: exit %d, stderr %q", code, stderr)
	}
	if code, stdout, _ := belay("__complete status w"); code != 0 || stdout != ":4\n" {
		t.Errorf("completion: exit %d, stdout %q", code, stdout)
	}
}

func TestUnwritableOutputIsAFailure(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = reader.Close()
	var stderr bytes.Buffer
	if code := execute(Root(), []string{"version"}, writer, &stderr); code != 141 || stderr.Len() > 0 {
		t.Errorf("closed pipe: exit %d, stderr %q", code, &stderr)
	}
	_ = writer.Close()
	code := execute(Root(), []string{"version"}, writer, &stderr)
	if code != 1 || !strings.Contains(stderr.String(), "cannot write the output") {
		t.Errorf("closed file: exit %d, stderr %q", code, &stderr)
	}
}
