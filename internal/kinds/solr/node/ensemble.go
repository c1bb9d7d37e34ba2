package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/solr"
)

// This file is the commands of a provided ZooKeeper's members, which run from Solr's own jars.

const (
	serverConfig  = solr.RunFolder + "/zoo.cfg"
	serverLogging = solr.RunFolder + "/log4j2.properties"
)

// consoleLogging leaves out the line that each probe would cause.
const consoleLogging = `appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %-5p %c{1} %m%notEmpty{: %ex{1}}%n
appender.out.layout.alwaysWriteExceptions=false
rootLogger=info, out
logger.probes.name=org.apache.zookeeper.server.NIOServerCnxn
logger.probes.level=error
`

// startServer turns this process into the server.
func (m *member) startServer(ctx context.Context) error {
	found, err := m.software()
	if err != nil {
		return err
	}
	err = errors.Join(m.makeRunFolder(),
		membercmd.WriteAbout("ZooKeeper %s on Java %s", jarVersion(found.home, "zookeeper"), found.javaVersion))
	if err != nil {
		return err
	}
	if err := m.await(ctx, func() error { return checkAllPlaced(&m.roster) }); err != nil {
		return err
	}
	settings, err := os.ReadFile(filepath.Join(m.files, solr.ZooKeeperConfig))
	err = errors.Join(err,
		os.WriteFile(m.path(serverConfig), append(settings, m.serverSettings()...), 0o600),
		os.WriteFile(m.path(serverLogging), []byte(consoleLogging), 0o600),
		os.WriteFile(m.path(dataFolder+"/myid"), []byte(strconv.Itoa(int(m.self.Index)+1)), 0o600),
		os.Chdir(m.volume), ctx.Err(),
	)
	if err != nil {
		return fmt.Errorf("cannot write ZooKeeper's files: %w", err)
	}
	args := slices.Concat([]string{found.java, "-Xmx512m", "-XX:+ExitOnOutOfMemoryError"},
		strings.Fields(os.Getenv(solr.ZooKeeperFlags)), []string{
			"-Djdk.net.hosts.file=" + filepath.Join(m.files, model.HostsFile), "-Dsun.net.inetaddr.ttl=0",
			"-Dlog4j.configurationFile=" + serverLogging, "-Dlog4j2.disableJmx=true",
			"-Djava.io.tmpdir=" + m.path(tmpFolder),
			"-cp", filepath.Join(found.home, jarFolder, "*") + ":" + filepath.Join(found.home, "server/lib/ext/*"),
			"org.apache.zookeeper.server.quorum.QuorumPeerMain", m.path(serverConfig),
		})
	return fmt.Errorf("cannot run %s: %w", found.java, syscall.Exec(found.java, args, os.Environ()))
}

// serverSettings names the data folder from the working one, since the file's format mangles some paths.
func (m *member) serverSettings() []byte {
	text := fmt.Appendf(nil, "dataDir=./%s\nclientPortAddress=%s\nclientPort=%d\nadmin.enableServer=false\n"+
		"4lw.commands.whitelist=srvr,mntr,conf,ruok\n",
		dataFolder, m.self.IP, m.self.Port)
	if membercmd.Contained() { // Its own name resolves to its cell's address, which it cannot bind.
		text = append(text, "quorumListenOnAllIPs=true\n"...)
	}
	if m.roster.Instances > 1 {
		for _, p := range m.roster.Members {
			text = fmt.Appendf(text, "server.%d=%s:%d:%d\n", p.Index+1, host(p), p.ExtraPorts[solr.QuorumPort],
				p.ExtraPorts[solr.ElectionPort])
		}
	}
	return text
}

var modeLine = regexp.MustCompile(`(?m)^Mode: (leader|follower|standalone)$`)

// serverMode returns leader, follower or standalone. It fails unless the server is part of a quorum.
func serverMode(ctx context.Context, server model.Peer) (string, error) {
	const timeout = 5 * time.Second
	var answer []byte
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", directAddress(server))
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(timeout))
		_, err = io.WriteString(conn, "srvr")
		if err == nil {
			answer, err = io.ReadAll(io.LimitReader(conn, 64<<10))
		}
	}
	if match := modeLine.FindSubmatch(answer); match != nil {
		return string(match[1]), nil
	}
	if err != nil {
		return "", fmt.Errorf("server %d does not answer at %s: %s",
			server.Index, directAddress(server), networkCause(err))
	}
	return "", fmt.Errorf("server %d is not part of a quorum", server.Index)
}

func (m *member) serverReady(ctx context.Context) error {
	if err := m.checkNotWaiting(); err != nil {
		return err
	}
	_, err := serverMode(ctx, m.self)
	return err
}

// serverStopOrder names one server at a time, and the leader last, so that a rollout causes a single election.
func (m *member) serverStopOrder(ctx context.Context) error {
	var next []int32
	for _, p := range m.roster.Members {
		if !isDue(p) {
			continue
		}
		switch role, err := serverMode(ctx, p); {
		case err != nil:
			return err
		case role == "leader":
			next = slices.Insert(next, 0, p.Index)
		default:
			next = append(next, p.Index)
		}
	}
	if len(next) == 0 {
		return errors.New("no server is due")
	}
	fmt.Println(next[len(next)-1])
	return nil
}

// serverMayStop refuses while the others would be no majority.
func (m *member) serverMayStop(ctx context.Context) error {
	if membercmd.StopsFor(model.StopReason_STOP_REASON_RESTART) {
		if err := m.checkCanRestart(); err != nil {
			return err
		}
	}
	if membercmd.SkipsQuorumCheck(m.roster.Instances) {
		return nil
	}
	var serving int32
	var problems string
	for _, p := range m.others() {
		if _, err := serverMode(ctx, p); err == nil {
			serving++
		} else {
			problems += "; " + err.Error()
		}
	}
	if quorum := m.roster.Instances/2 + 1; serving < quorum {
		return fmt.Errorf("ZooKeeper needs %d servers for a quorum, and would have %d%s", quorum, serving, problems)
	}
	return nil
}
