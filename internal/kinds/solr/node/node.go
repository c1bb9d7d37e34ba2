// Package node is the commands of a SolrCloud's members and of its ZooKeeper's: their start, probe, guards and
// hooks. They run on the member's cell, in its environment, through a hidden subcommand of belay.
//
// No command keeps anything but in Solr, so each may be killed and run again. A guard agrees only on an answer
// that it has read, and otherwise fails with the reason as its last line, which status shows.
package node

import (
	"context"
	"flag"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/solr"
)

var commands = map[string]func(*member, context.Context) error{
	solr.Start:     (*member).start,
	solr.Ready:     (*member).ready,
	solr.StopOrder: (*member).stopOrder,
	solr.MayStop:   (*member).mayStop,
	solr.Vacate:    (*member).vacate,
	solr.Balance:   (*member).balance,
	solr.Secure:    (*member).secure,

	solr.ZooKeeperStart:     (*member).startServer,
	solr.ZooKeeperReady:     (*member).serverReady,
	solr.ZooKeeperStopOrder: (*member).serverStopOrder,
	solr.ZooKeeperMayStop:   (*member).serverMayStop,
}

// options is the flags of all commands.
type options struct {
	image                           string
	installation, javaHome, modules string
	zooKeeper, chroot               string
	maxNodes, maxReplicas           solr.Budget
	ephemeral, noVacate             bool
}

// Main runs the command line that follows solr.Command, and returns the exit code.
func Main(args []string) int {
	if membercmd.IsInit() {
		return membercmd.Init()
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return membercmd.ExitCode(run(ctx, args))
}

func run(ctx context.Context, args []string) error {
	m, err := readMember()
	if err != nil {
		return err
	}
	flags := flag.NewFlagSet(solr.Command, flag.ContinueOnError)
	flags.Usage = func() {}
	flags.StringVar(&m.image, solr.ImageFlag, "", "")
	flags.StringVar(&m.installation, solr.InstallationFlag, "", "")
	flags.StringVar(&m.javaHome, solr.JavaHomeFlag, "", "")
	flags.StringVar(&m.modules, solr.ModulesFlag, "", "")
	flags.StringVar(&m.zooKeeper, solr.ZooKeeperFlag, "", "")
	flags.StringVar(&m.chroot, solr.ChrootFlag, "", "")
	flags.StringVar((*string)(&m.maxNodes), solr.MaxNodesFlag, "1", "")
	flags.StringVar((*string)(&m.maxReplicas), solr.MaxReplicasFlag, "1", "")
	flags.BoolVar(&m.ephemeral, solr.EphemeralFlag, false, "")
	flags.BoolVar(&m.noVacate, solr.NoVacateFlag, false, "")
	if len(args) == 0 || commands[args[0]] == nil || flags.Parse(args[1:]) != nil {
		return fmt.Errorf("this cell's belay does not have the command %q for Solr; upgrade it", args)
	}
	return commands[args[0]](m, ctx)
}

// poll tries a check until it passes, and returns its last failure if ctx ends first.
func poll(ctx context.Context, every time.Duration, check func() error) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return err
		}
	}
}

func repeat(ctx context.Context, every time.Duration, do func()) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}
