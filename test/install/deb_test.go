package install

import (
	"debug/elf"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/test/cluster"
)

// machine is an empty root, in which there is only what dpkg installs. The test is its service manager.
type machine struct {
	t      *testing.T
	root   string
	notify *net.UnixConn
}

func newMachine(t *testing.T) *machine {
	// This /run, its mounts and the network are the tests' own, and go with them.
	root, err := os.MkdirTemp("/run", "machine") //nolint:usetesting // See above.
	must(t, err)
	must(t, os.Chmod(root, 0o755)) // Apps do not run as root.
	for _, dir := range []string{"proc", "dev", "tmp", "etc", "root", "var/lib/dpkg"} {
		must(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	must(t, unix.Mount("proc", root+"/proc", "proc", 0, ""))
	must(t, unix.Mknod(root+"/dev/null", unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
	notify, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: root + "/notify"})
	must(t, err)
	t.Cleanup(func() { _ = notify.Close() })
	return &machine{t, root, notify}
}

func (m *machine) dpkg(args ...string) string {
	m.t.Helper()
	return run(m.t, exec.Command("dpkg", append([]string{
		"--root", m.root, "--log", m.root + "/dpkg.log", "--force-script-chrootless",
	}, args...)...))
}

func (m *machine) command(line ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: line[0], Args: line, Dir: "/", Env: []string{"HOME=/root", "PATH=/usr/bin"},
		SysProcAttr: &syscall.SysProcAttr{Chroot: m.root},
	}
}

func (m *machine) belay(args ...string) string {
	m.t.Helper()
	return run(m.t, m.command(append([]string{"/usr/bin/belay"}, args...)...))
}

func (m *machine) has(path string) bool {
	_, err := os.Lstat(m.root + path)
	return err == nil
}

// setting reads a line of KEY=VALUE.
func (m *machine) setting(path, key string) string {
	m.t.Helper()
	text, err := os.ReadFile(m.root + path)
	must(m.t, err)
	found := regexp.MustCompile("(?m)^" + key + "=(.*)$").FindSubmatch(text)
	if found == nil {
		m.t.Fatalf("%s has no %s", path, key)
	}
	return strings.Trim(string(found[1]), `"`)
}

func (m *machine) unit(name, key string) string {
	m.t.Helper()
	return m.setting("/lib/systemd/system/"+name+".service", key)
}

// execStart is a unit's command line, with the variables of its settings.
func (m *machine) execStart(unit string) []string {
	settings := strings.TrimPrefix(m.unit(unit, "EnvironmentFile"), "-")
	return strings.Fields(os.Expand(m.unit(unit, "ExecStart"), func(name string) string {
		return m.setting(settings, name)
	}))
}

func (m *machine) start(unit string) *exec.Cmd {
	m.t.Helper()
	service := m.command(m.execStart(unit)...)
	service.Env, service.Stderr = append(service.Env, "NOTIFY_SOCKET=/notify"), os.Stderr
	must(m.t, service.Start())
	m.awaitReady()
	return service
}

func (m *machine) awaitReady() {
	m.t.Helper()
	must(m.t, m.notify.SetReadDeadline(time.Now().Add(cluster.Patience)))
	for message := make([]byte, 4096); ; {
		n, err := m.notify.Read(message)
		must(m.t, err)
		if strings.HasPrefix(string(message[:n]), "READY=1") {
			return
		}
	}
}

func (m *machine) stop(service *exec.Cmd, signal os.Signal) {
	m.t.Helper()
	must(m.t, service.Process.Signal(signal))
	must(m.t, service.Wait())
}

func TestInstallFromTheDeb(t *testing.T) {
	c := cluster.New(t)
	if _, err := exec.LookPath("dpkg"); err != nil || os.Geteuid() != 0 {
		t.Skip("it needs dpkg and root")
	}
	arch := strings.TrimSpace(run(t, exec.Command("dpkg", "--print-architecture")))
	run(t, in(cluster.Root(), []string{
		"DIST=" + c.Dir, "VERSION=v1.2.3-rc.1", "COMPRESSION=none",
	}, "scripts/package", "linux/"+arch))
	deb := filepath.Join(c.Dir, "belay_1.2.3~rc.1_"+arch+".deb")
	sums := run(t, in(c.Dir, nil, "sha256sum", "--check", "SHA256SUMS"))
	if !strings.Contains(sums, filepath.Base(deb)+": OK") {
		t.Errorf("the checksums lack the .deb:\n%s", sums)
	}

	m := newMachine(t)
	m.dpkg("--install", deb)
	m.checkContents()
	t.Run("needrestart restarts none of its units", m.checkNeedrestart)

	app, err := os.ReadFile(c.Build("./examples/hello"))
	must(t, err)
	must(t, os.WriteFile(m.root+"/hello", app, 0o755))
	service := m.start("belay")
	m.belay("run", "hello", "--route", "localhost", "--", "/hello") // Nothing tells it where the server is.
	if found := m.belay("doctor"); !strings.Contains(found, "1 server, 1 cell and 1 router answer") {
		t.Errorf("the doctor does not take the service for a cluster:\n%s", found)
	}
	const router = "127.0.0.1:8080"
	first := hello(t, router)
	m.checkUser("hello", "belay-app")
	same := func(after string) {
		t.Helper()
		if now := hello(t, router); now != first {
			t.Errorf("after %s another instance answers: %s", after, now)
		}
	}

	m.dpkg("--install", deb)
	run(t, in("/", []string{"MAINPID=" + strconv.Itoa(service.Process.Pid)}, "sh", "-c", m.unit("belay", "ExecReload")))
	m.awaitReady()
	same("an upgrade")
	m.belay("restart", "hello")
	m.checkUser("hello", "belay-app")
	first = hello(t, router)

	m.stop(service, syscall.SIGTERM)
	service = m.start("belay")
	same("a restart")

	m.stop(service, syscall.SIGINT) // That takes the instance with it.
	m.dpkg("--purge", "belay")
	if m.has("/usr/bin/belay") || m.has("/etc/default/belay") || !m.has("/var/lib/belay/up/state.db") ||
		!m.has("/var/lib/belay/up/key") {
		t.Error("a purge must remove the binary and the settings, and keep the data")
	}
}

// checkUser checks whom an app's instances run as.
func (m *machine) checkUser(app, want string) {
	m.t.Helper()
	var instances []cluster.Instance
	must(m.t, json.Unmarshal([]byte(m.belay("ps", app, "-o", "json")), &instances))
	current := slices.IndexFunc(instances, func(i cluster.Instance) bool { return i.Ready && i.Role == "current" })
	if current < 0 {
		m.t.Fatalf("%s has the instances %+v", app, instances)
	}
	var stat syscall.Stat_t
	must(m.t, syscall.Stat("/proc/"+strconv.Itoa(instances[current].PID), &stat))
	passwd, noSysusers := os.ReadFile(m.root + "/etc/passwd")
	if stat.Uid == 0 || noSysusers == nil &&
		!strings.Contains(string(passwd), want+":x:"+strconv.Itoa(int(stat.Uid))+":") {
		m.t.Errorf("%s runs as the uid %d, which is not that of %s in:\n%s", app, stat.Uid, want, passwd)
	}
}

func (m *machine) checkContents() {
	t := m.t
	if version := m.belay("version"); !strings.HasPrefix(version, "belay v1.2.3-rc.1 ") {
		t.Errorf("the version is %s", version)
	}
	binary, err := elf.Open(m.root + "/usr/bin/belay")
	must(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}

	for path, args := range map[string][]string{
		"bash-completion/completions/belay":    {"completion", "bash"},
		"zsh/vendor-completions/_belay":        {"completion", "zsh"},
		"fish/vendor_completions.d/belay.fish": {"completion", "fish"},
		"belay/manifest.schema.json":           {"schema"},
	} {
		if text, err := os.ReadFile(m.root + "/usr/share/" + path); err != nil || string(text) != m.belay(args...) {
			t.Errorf("%s is not what belay %v prints (%v)", path, args, err)
		}
	}
	for page, text := range map[string]string{
		"belay":          "belay-rollback",
		"belay-cell":     "--token-file",
		"belay-task-run": "./migrate",
	} {
		roff := run(t, exec.Command("zcat", m.root+"/usr/share/man/man1/"+page+".1.gz"))
		if !strings.Contains(roff, text) {
			t.Errorf("the man page %s lacks %s", page, text)
		}
	}

	for unit, hasInstances := range map[string]bool{
		"belay":        true,
		"belay-cell":   true,
		"belay-server": false,
		"belay-router": false,
	} {
		run(t, m.command(append(m.execStart(unit), "--help")...))
		if hasInstances && (m.unit(unit, "KillMode") != "process" || m.unit(unit, "Delegate") != "yes") {
			t.Errorf("systemd would kill or move the instances of %s", unit)
		}
		if info, err := os.Stat(m.root + "/etc/default/" + unit); err != nil || info.Mode() != 0o600 {
			t.Errorf("the settings of %s are not root's alone (%v)", unit, err)
		}
		if !strings.Contains(m.dpkg("--status", "belay"), "\n /etc/default/"+unit+" ") {
			t.Errorf("an upgrade would overwrite the settings of %s", unit)
		}
		if m.has("/etc/systemd/system/multi-user.target.wants/" + unit + ".service") {
			t.Errorf("%s was enabled unasked", unit)
		}
	}
}
