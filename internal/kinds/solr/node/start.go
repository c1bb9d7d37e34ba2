package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/solr"
)

const securityProperties = solr.RunFolder + "/security.properties"

// imageInclude takes in the image's own settings. Its entrypoint would have copied the usual logging file to the
// volume.
const imageInclude = `if [ -r /etc/default/solr.in.sh ]; then . /etc/default/solr.in.sh; fi
if [ ! -r "${LOG4J_PROPS:-}" ]; then unset LOG4J_PROPS; fi
`

// start runs the member's node to its end.
func (m *member) start(ctx context.Context) error {
	found, err := m.software()
	if err != nil {
		return err
	}
	err = errors.Join(m.makeRunFolder(), membercmd.WriteAbout("Solr %s on Java %s", found.version, found.javaVersion))
	if err != nil {
		return err
	}
	if err := m.await(ctx, func() error { return m.prepareZooKeeper(ctx) }); err != nil {
		return err
	}
	names := &resolver{
		from:      m.files,
		to:        m.path(hostsFile),
		self:      m.self.IP,
		outside:   outsideHosts(),
		addresses: map[string][]string{},
	}
	names.lookUp(ctx)
	jetty, err := m.patchJetty(found.home)
	if err := errors.Join(err, names.write(), m.writeSettings(found)); err != nil {
		return fmt.Errorf("cannot write Solr's files: %w", err)
	}

	// The node needs its names until it has exited.
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	background.Go(func() { names.run(running) })
	servers := m.servers(directAddress)
	background.Go(func() { m.watchOverseer(running, servers) })
	defer background.Wait()
	defer cancel()
	args := []string{
		"start", "-f", "--force", "-Djdk.net.hosts.file=" + m.path(hostsFile),
		"-Djava.security.properties=" + m.path(securityProperties),
	}
	return m.serve(ctx, exec.Command(filepath.Join(found.home, "bin/solr"), append(args, jetty...)...))
}

func (m *member) writeSettings(found software) error {
	_, advertised, _ := net.SplitHostPort(m.self.Address)
	settings := map[string]string{
		"SOLR_JAVA_HOME":      filepath.Dir(filepath.Dir(found.java)),
		"ZK_HOST":             m.connectionString(),
		"SOLR_HOME":           m.path(dataFolder),
		"SOLR_LOGS_DIR":       m.path(logsFolder),
		"SOLR_PID_DIR":        m.path(solr.RunFolder),
		"TMPDIR":              m.path(tmpFolder),
		"SOLR_HOST_BIND":      m.self.IP,
		"SOLR_PORT_LISTEN":    strconv.Itoa(int(m.self.Port)),
		"SOLR_HOST_ADVERTISE": host(m.self),
		"SOLR_PORT_ADVERTISE": advertised,
		// Jetty would otherwise let any local user stop it, with a key that is the same everywhere.
		"STOP_PORT":           "-1",
		"SOLR_JETTY_GRACEFUL": "true",
		"SOLR_TOOL_OPTS":      "-Djdk.net.hosts.file=" + m.path(hostsFile),
	}
	var include strings.Builder
	if membercmd.Contained() {
		include.WriteString(imageInclude)
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		include.WriteString(name + "=" + membercmd.ShellQuote(settings[name]) + "\n")
	}
	// A node that remembered a peer's old IP would fail to send it writes, while Solr shows both as active.
	const noCache = "networkaddress.cache.ttl=0\nnetworkaddress.cache.negative.ttl=0\n"
	return errors.Join(
		os.WriteFile(m.path(solr.RunInclude), []byte(include.String()), 0o600),
		os.WriteFile(m.path(securityProperties), []byte(noCache), 0o600),
		os.Symlink(found.home, m.path(solr.RunHome)),
	)
}

// serve keeps the node out of the group that belay signals, so that it can first be removed from the live nodes.
func (m *member) serve(ctx context.Context, node *exec.Cmd) error {
	node.Stdout, node.Stderr = os.Stdout, os.Stderr
	node.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := node.Start(); err != nil {
		return fmt.Errorf("cannot run Solr: %w", err)
	}
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		ended <- node.Wait()
		cancel()
	}()
	if m.api(m.self).failsToBoot(running) {
		_ = syscall.Kill(-node.Process.Pid, syscall.SIGTERM) // It may have just ended.
		<-ended
		//nolint:staticcheck // It is a name.
		return fmt.Errorf("Solr could not start; `belay logs %s/%d` says why", m.roster.App, m.self.Index)
	}
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	if err := m.leave(context.WithoutCancel(ctx)); err != nil {
		fmt.Fprintln(os.Stderr, "Stopping although other nodes may still need this one:", err)
	}
	_ = syscall.Kill(-node.Process.Pid, syscall.SIGTERM) // It may have just ended.
	return <-ended
}

// failsToBoot waits for a node's first answer. When Solr cannot start, Jetty runs on without it.
func (a api) failsToBoot(ctx context.Context) (failed bool) {
	_ = poll(ctx, 500*time.Millisecond, func() error {
		err := a.health(ctx)
		if failure, answered := errors.AsType[*statusError](err); answered {
			failed = failure.status == http.StatusNotFound
			return nil
		}
		return err
	})
	return failed
}
