package bbs

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"code.cloudfoundry.org/bbs/models"

	"github.com/belay-run/belay/test/cluster"
)

func TestADrillSendsNoCallbackAndARecoveryDoes(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: cluster.New(t), t: t, authority: newAuthority(t), user: "vcap"}
	start := func(name string, run func(...string) *cluster.Daemon) *cluster.Daemon {
		ip := s.NewIP()
		cert, key := s.authority.issue(ip)
		s.url = "https://" + ip + ":8889"
		s.client = s.clientOf(s.authority)
		return run("--bbs", ip+":8889", "--bbs-ca", s.authority.file, "--bbs-cert", cert, "--bbs-key", key,
			"--data-dir", filepath.Join(s.Dir, name))
	}
	restore := func(name string, more ...string) {
		args := []string{
			"restore", filepath.Join(s.Dir, "backup"), "--data-dir", filepath.Join(s.Dir, name),
			"--key-file", s.KeyFile(),
		}
		s.Run(slices.Concat(args, more)...)
	}
	called := make(chan string, 10)
	receiver := s.serve(func(_ http.ResponseWriter, r *http.Request) { called <- strings.TrimPrefix(r.URL.Path, "/") })
	awaitCallback := func(want string) {
		s.Await(func() error {
			if len(called) == 0 {
				return errors.New("there has been no callback")
			}
			return nil
		})
		equal(t, "the task of the callback", <-called, want)
	}

	server := start("server", s.Server)
	production := s.client
	for _, guid := range []string{"first", "second"} {
		must(t, s.client.DesireTask(log, trace, guid, domain, &models.TaskDefinition{
			RootFs: rootFS, CompletionCallbackUrl: receiver + "/" + guid, Action: models.WrapAction(s.shell("true")),
		}))
	}
	s.Run("backup", filepath.Join(s.Dir, "backup"))

	restore("drill")
	drill := start("drill", func(flags ...string) *cluster.Daemon { return s.AnotherServer("drill", flags...) })
	must(t, s.client.CancelTask(log, trace, "first"))
	drill.Stop(syscall.SIGTERM)
	drill.Start()
	task, err := s.client.TaskByGuid(log, trace, "first")
	must(t, err)
	equal(t, "the task's state in the drill", task.State, models.Task_Completed)
	equal(t, "the drill's callbacks", len(called), 0)
	drill.Says("sends no callback")

	// A cell's call shows that it is no drill after all.
	_, err = s.client.StartTask(log, trace, "second", "external")
	must(t, err)
	awaitCallback("first")

	// A server at the old address needs no cell to tell it so.
	server.Stop(syscall.SIGTERM)
	restore("server", "--replace")
	server.Start()
	must(t, production.CancelTask(log, trace, "second"))
	awaitCallback("second")
}
