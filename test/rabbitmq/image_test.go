package rabbitmq_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

// officialImage has the installation on PATH, with the official image's paths, user and settings. One file of
// settings is added, as in an image that is built from that one.
func officialImage(t *testing.T) registry.Image {
	t.Helper()
	script, _ := exec.LookPath("rabbitmq-server")
	lib := filepath.Join(filepath.Dir(script), "../lib")
	linked, _ := filepath.Glob(lib + "/erlang/erts-*/bin/beam.smp")
	crypto, _ := filepath.Glob(lib + "/erlang/lib/crypto-*/priv/lib/crypto.so")
	if len(linked) == 0 {
		t.Skip("it needs conda-forge's rabbitmq-server; see scripts/test")
	}
	const home, volume = "/opt/rabbitmq", "/var/lib/rabbitmq"
	files := registry.NewLayer(t).Libraries(append(linked, crypto...)...).
		Copy("/opt/erlang/lib/erlang",
			lib+"/erlang", "src", "include", "examples", "doc", "*.a", "common_test-*", "debugger-*", "dialyzer-*",
			"diameter-*", "edoc-*", "megaco-*", "observer-*", "snmp-*", "ssh-*", "wx-*").
		Link("/opt/erlang/bin/erl", "../lib/erlang/bin/erl").Link("/opt/erlang/bin/escript",
		"../lib/erlang/bin/escript").
		File(home+"/sbin/rabbitmq-defaults",
			0o755, "SYS_PREFIX=\nCLEAN_BOOT_FILE=start_clean\nSASL_BOOT_FILE=start_sasl\nBOOT_MODULE=rabbit\n").
		Link("/usr/bin/env", "/bin/busybox").Folder(volume, 0o1777, 999).
		File("/etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\nrabbitmq:x:999:999::"+volume+":/bin/sh\n").
		File("/etc/rabbitmq/conf.d/10-defaults.conf", 0o644, "loopback_users.guest = false\n").
		File("/etc/rabbitmq/conf.d/50-added.conf", 0o644, "heartbeat = 47\n")
	for _, tool := range []string{"diagnostics", "plugins", "queues", "streams", "upgrade"} {
		files.Link(home+"/escript/rabbitmq-"+tool, "rabbitmqctl") // They are all the same.
	}
	return registry.Image{
		Layers: []*registry.Layer{registry.Base(t), files.Copy(home, lib+"/rabbitmq", "vmware-*")},
		Config: registry.Config{
			Env: []string{
				"PATH=" + home + "/sbin:/opt/erlang/bin:/usr/bin:/bin",
				"HOME=" + volume, "RABBITMQ_HOME=" + home, "LANG=C.UTF-8", "RUNNING_UNDER_SYSTEMD=true",
				"ERL_ROOTDIR=/opt/erlang/lib/erlang", // This Erlang was built for another folder.
			},
			Entrypoint: []string{"docker-entrypoint.sh"}, Cmd: []string{"rabbitmq-server"},
			Volumes: map[string]struct{}{volume: {}}, ExposedPorts: map[string]struct{}{"4369/tcp": {}, "5672/tcp": {}},
		},
	}
}

var listening = regexp.MustCompile(`:([0-9A-F]{4}) 0+:0000 0A `)

// wantListenersInside is wantListeners for a member in a container.
func (r *rig) wantListenersInside(member cluster.Instance, ports ...string) {
	r.t.Helper()
	_, main, _ := strings.Cut(member.Address, ":")
	got, want := []string{}, []string{main}
	for _, port := range ports {
		want = append(want, fmt.Sprint(member.ExtraPorts[port]))
	}
	for _, match := range listening.FindAllStringSubmatch(r.tool(member.Index, "sh", "-c", "cat /proc/net/tcp*"), -1) {
		port, _ := strconv.ParseUint(match[1], 16, 16)
		if port != 53 { // That is belay's relay, where the machine's resolver is on loopback.
			got = append(got, fmt.Sprint(port))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		r.t.Errorf("the member listens on %s, want %s", got, want)
	}
}
