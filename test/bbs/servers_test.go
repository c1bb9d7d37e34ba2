package bbs

import (
	"syscall"
	"testing"

	"code.cloudfoundry.org/bbs/models"

	"github.com/belay-run/belay/test/cluster"
)

func TestAServerThatDoesNotLeadAnswersToo(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: cluster.New(t), t: t, authority: newAuthority(t), user: "nobody"}
	db, ip := s.Postgres(), s.NewIP()
	cert, key := s.authority.issue(ip)
	leader := s.Server("--db", db.URL)
	s.AnotherServer("second", "--db", db.URL, "--bbs", ip+":8889", "--bbs-ca", s.authority.file, "--bbs-cert", cert,
		"--bbs-key", key)
	s.url = "https://" + ip + ":8889"
	s.client = s.clientOf(s.authority)

	events := s.watch(s.client.SubscribeToInstanceEvents)
	lrp, _ := s.web(2)
	must(t, s.client.DesireLRP(log, trace, lrp))
	events.await("the new LRP", func(e models.Event) bool { return e.EventType() == models.EventTypeDesiredLRPCreated })
	refused(t, "a second desire", s.client.DesireLRP(log, trace, lrp), models.Error_ResourceExists)

	leader.Stop(syscall.SIGKILL)
	equal(t, "the instances, asked for during the election", len(s.actuals("web")), 2)
}
