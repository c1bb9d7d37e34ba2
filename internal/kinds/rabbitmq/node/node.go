// Package node is the commands of a RabbitmqCluster's member: its start, its guard and its hooks. They run
// on its cell, in its environment, through a hidden subcommand of belay.
//
// A node listens only on its member's address and ports, and no epmd runs. What RabbitMQ's own programs
// print is passed on as it is, so that status shows their words.
package node

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
)

// Main runs the command line that follows rabbitmq.Command, and returns the exit code.
func Main(args []string) int {
	if membercmd.IsInit() {
		return membercmd.Init()
	}
	m, err := readMember()
	if err == nil {
		err = m.dispatch(args)
	}
	return exitCode(err)
}

// exitCode passes on a death by a signal as a shell does, so that a node that was killed shows as 137.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return 128 + int(status.Signal())
		}
	}
	return membercmd.ExitCode(err)
}

// member is what a cell tells its commands.
type member struct {
	app, host     string
	ip            netip.Addr
	distribution  string
	files, volume string
	instances     int32
	// published is the cell's address, as the member reaches it.
	published netip.Addr
}

func readMember() (member, error) {
	m := member{
		app:          os.Getenv("BELAY_APP"),
		distribution: os.Getenv(model.PortVariable(rabbitmq.DistributionPort)),
		files:        os.Getenv("BELAY_FILES"),
		volume:       os.Getenv("BELAY_VOLUME"),
	}
	m.host, _, _ = net.SplitHostPort(os.Getenv("BELAY_ADDRESS"))
	m.ip, _ = netip.ParseAddr(os.Getenv("BELAY_IP"))
	if m.host == "" || m.files == "" || m.volume == "" || m.distribution == "" {
		return m, errors.New("this command is for a member of a " + rabbitmq.Kind.Name +
			"; run RabbitMQ's own tools with `belay exec`")
	}
	roster, err := membercmd.ReadRoster(m.files)
	m.instances = roster.Instances
	for _, p := range roster.Members {
		if strconv.Itoa(int(p.Index)) == os.Getenv("BELAY_INDEX") {
			m.published, _ = netip.ParseAddr(p.IP)
		}
	}
	return m, err
}

func (m member) dispatch(args []string) error {
	if len(args) == 2 && args[0] == rabbitmq.Start {
		return m.start(args[1])
	}
	switch verb := strings.Join(args, " "); verb {
	case rabbitmq.Start:
		return m.start("")
	case rabbitmq.MayStop:
		return m.mayStop()
	case rabbitmq.Drain:
		return m.run("rabbitmq-upgrade", "drain")
	case rabbitmq.SetPlugins:
		return m.setPlugins("--online")
	case rabbitmq.EnableFeatureFlags:
		return m.run("rabbitmqctl", "enable_feature_flag", "all")
	case rabbitmq.Rebalance:
		if m.instances == 1 {
			return nil
		}
		return m.run("rabbitmq-queues", "rebalance", "all")
	default:
		return fmt.Errorf("this cell's belay does not have the command %q for RabbitMQ; upgrade it", verb)
	}
}

// path is that of a file under the member's volume.
func (m member) path(name string) string { return filepath.Join(m.volume, name) }

// file is the path of one of the files that the cell writes for the member.
func (m member) file(name string) string { return filepath.Join(m.files, name) }

// program is the path of one of RabbitMQ's programs.
func (m member) program(name string) string {
	return filepath.Join(m.volume, rabbitmq.RunHome, "sbin", name)
}

func (m member) run(program string, args ...string) error {
	command := exec.Command(m.program(program), args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}

// mayStop refuses while a queue, a stream or the metadata would lose its quorum without this node.
func (m member) mayStop() error {
	if membercmd.SkipsQuorumCheck(m.instances) {
		return nil
	}
	err := m.run("rabbitmq-queues", "check_if_node_is_quorum_critical", "--quiet")
	const unsafeToStop = 69
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == unsafeToStop {
		advice := "If every member is ready, give those queues more replicas with `rabbitmq-queues grow NODE all`."
		if m.instances == 2 {
			advice = fmt.Sprintf("Two nodes need each other; run `belay scale %s 3`.", m.app)
		}
		fmt.Fprintln(os.Stderr, advice)
	}
	return err
}
