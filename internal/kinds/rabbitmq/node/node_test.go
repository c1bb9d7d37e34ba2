package node

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/kinds/rabbitmq"
)

func TestBootFailureIsFoundAmongTheReports(t *testing.T) {
	line := func(second int, level, text string) string {
		return fmt.Sprintf("2026-01-01 00:00:%02d.000000+00:00 [%s] <0.149.0> %s\n", second, level, text)
	}
	var log string
	for i := range 10 {
		log += line(i, "error", fmt.Sprint("earlier ", i)) + line(i, "info", strings.Repeat("long ", 2000))
	}
	if got := bootFailure(strings.NewReader(log)); got != nil {
		t.Errorf("a node that booted failed with %q", got)
	}
	for _, text := range []string{"", "BOOT FAILED", "===========", "Exception during startup:", "", "  the cause"} {
		log += line(20, "error", text)
	}
	log += line(21, "error", "supervisor: {local,rabbit_prelaunch_sup}")
	want := []string{
		"earlier 2", "earlier 3", "earlier 4", "earlier 5", "earlier 6", "earlier 7", "earlier 8", "earlier 9",
		"Exception during startup:", "  the cause",
	}
	if diff := cmp.Diff(want, bootFailure(strings.NewReader(log))); diff != "" {
		t.Error(diff)
	}
}

func TestInstallationsAreFoundBehindWrappers(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	// A file with a target is a link.
	for file, target := range map[string]string{
		"plain/sbin/rabbitmq-server":             "",
		"plain/plugins/rabbit-4.0.1/ebin":        "",
		"plain/plugins/rabbit_common-4.0.0/ebin": "",

		"linked/bin/rabbitmq-server":                  "../lib/rabbitmq/sbin/wrapper",
		"linked/lib/rabbitmq/sbin/wrapper":            "",
		"linked/lib/rabbitmq/plugins/rabbit-4.1.2.ez": "",

		"usr/sbin/rabbitmq-server":                              "",
		"usr/lib/rabbitmq/bin/rabbitmq-server":                  "../lib/server/sbin/rabbitmq-server",
		"usr/lib/rabbitmq/lib/server/sbin/rabbitmq-server":      "",
		"usr/lib/rabbitmq/lib/server/plugins/rabbit-4.2.3/ebin": "",
	} {
		file = filepath.Join(root, file)
		err = os.MkdirAll(filepath.Dir(file), 0o700)
		if err == nil && target == "" {
			err = os.WriteFile(file, nil, 0o700)
		} else if err == nil {
			err = os.Symlink(target, file)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ folder, path, want string }{
		{"", "@/none:@/plain/sbin:@/linked/bin", "@/plain 4.0.1"},
		{"", "@/linked/bin", "@/linked/lib/rabbitmq 4.1.2"},
		{"", "@/usr/sbin", "@/usr/lib/rabbitmq/lib/server 4.2.3"},
		{"@/linked", "@/plain/sbin", "@/linked/lib/rabbitmq 4.1.2"},
		{"@/none", "@/plain/sbin", "rabbitmq-server: not found in @/none"},
		{"", "@/none", "rabbitmq-server: not found on this cell's PATH"},
	} {
		rooted := strings.NewReplacer("@", root).Replace
		found, err := findInstallation(rooted(c.folder), rooted(c.path))
		got := found.home + " " + found.version
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, rooted(c.want)) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestPluginsAreSetOnlyWhenSomethingHasChanged(t *testing.T) {
	m := member{files: t.TempDir(), volume: t.TempDir()}
	write := func(path, content string) {
		t.Helper()
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700))
		if err != nil {
			t.Fatal(err)
		}
	}
	wanted := filepath.Join(m.files, rabbitmq.PluginsFile)
	enabled := m.path(enabledPluginsFile)
	ran := filepath.Join(m.volume, "ran")
	write(m.program("rabbitmq-plugins"),
		fmt.Sprintf("#!/bin/sh\n: >%s; [ $4 != unknown ] && echo $4 >%s\n", ran, enabled))
	for _, step := range []struct {
		path, content string
		runs, fails   bool
	}{
		{wanted, "stomp", true, false},
		{wanted, "stomp", false, false},
		{enabled, "one that was enabled by hand", true, false},
		{filepath.Join(m.volume, rabbitmq.RunHome, "plugins/rabbit-4.3.0.ez"), "", true, false},
		{filepath.Join(m.files, rabbitmq.EnvFile), "PLUGINS_DIR=/elsewhere", true, false},
		{wanted, "unknown", true, true},
		{wanted, "unknown", true, true},
		{wanted, "stomp", true, false},
		{wanted, "stomp", false, false},
	} {
		write(step.path, step.content)
		err := m.setPlugins("--online")
		runs := os.Remove(ran) == nil
		if runs != step.runs || (err != nil) != step.fails {
			t.Fatalf("%+v: ran %t, with the error %v", step, runs, err)
		}
	}
}

func TestTheLastTickTimeReachesErlang(t *testing.T) {
	args := member{}.serverArgs("net_ticktime = 10\nnet_ticktime=120 # slow links\n# net_ticktime = 5\n")
	if !slices.Equal(args[len(args)-3:], []string{"-kernel", "net_ticktime", "120"}) || slices.Contains(args, "10") {
		t.Errorf("got %q", args)
	}
}

func TestANodeThatMissesItsFirstSIGTERMGetsAnother(t *testing.T) {
	program := filepath.Join(t.TempDir(), "server")
	const script = `#!/bin/sh
trap 'trap "exit 0" TERM' TERM
kill -TERM $PPID
for i in $(seq 300); do sleep 0.1; done
exit 1
`
	if err := os.WriteFile(program, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := serve(program, nil); err != nil {
		t.Errorf("the node was not stopped: %v", err)
	}
}

func TestAKilledNodeEndsWithItsSignal(t *testing.T) {
	if got := exitCode(exec.Command("sh", "-c", "kill -KILL $$").Run()); got != 137 {
		t.Errorf("the exit code is %d, want 137", got)
	}
}
