package e2e

import (
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/acme"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

type certificateStatus struct {
	Host, State, Problem string
	ExpiresAt            time.Time `json:"expires_at"`
}

func certificateOf(c *cluster.Cluster, app string) certificateStatus {
	return cluster.Query[struct{ Certificates []certificateStatus }](c, "status", app).Certificates[0]
}

// awaitSuccessor waits until a router shows another certificate for web.test than one, which may be nil.
func awaitSuccessor(
	t *testing.T, c *cluster.Cluster, router *cluster.Daemon, old *x509.Certificate,
) (next *x509.Certificate) {
	t.Helper()
	c.Await(func() error {
		next = presented(t, router, "web.test")
		if next.Equal(old) {
			return fmt.Errorf("%s has no new certificate", router.Name)
		}
		return nil
	})
	return next
}

func TestOneOrderServesEveryRouterAndOutlastsTheServers(t *testing.T) {
	c := empty(t)
	ca := acme.Start(t)
	flags := append(ca.Flags(), "--db", c.Postgres().URL)
	leader, follower := c.Server(flags...), c.AnotherServer("second", flags...)
	a := c.Cell("a", "--join", follower.API, cluster.HTTPS)
	b, plain := c.Router("b", "--join", follower.API, cluster.HTTPS), c.Router("plain", "--join", follower.API)
	// Only HTTP leads here, and in turn to a router that has no HTTPS.
	ca.Reach(&cluster.Daemon{HTTP: b.HTTP}, plain)
	web := c.App("web", 1)
	c.Run("apply", "-f", withTLS(t, web, "auto")).Says("web.test has a certificate", secureOrigin(a, "web.test"))
	first := presented(t, a, "web.test")
	equal(t, "the routers have the same certificate", first != nil && first.Equal(presented(t, b, "web.test")), true)
	equal(t, "the expiry in the status", certificateOf(c, "web").ExpiresAt, first.NotAfter)
	equal(t, "the redirect", redirection(t, b, "http://web.test/a?b"), secureOrigin(b, "web.test")+"/a?b")
	equal(t, "the redirect of a router without HTTPS", redirection(t, plain, "http://web.test/"), "")

	load := a.SecureLoad(web, cluster.Steady, ca.Roots)
	b.Stop(syscall.SIGKILL)
	b.Start()
	equal(t, "a router that starts again has it", first.Equal(presented(t, b, "web.test")), true)
	equal(t, "the orders", ca.Issued(), 1)

	// A new leader asks the CA's advice, and renews with the account that the last one made.
	ca.Recall(first)
	leader.Stop(syscall.SIGTERM)
	second := awaitSuccessor(t, c, a, first)
	follower.Stop(syscall.SIGKILL)
	_, err := cluster.Call[steer.Answer](a.SecureTransport(ca.Roots), http.MethodGet, web.SecureURL("/"), nil)
	if err != nil {
		t.Errorf("a new connection while the servers are away: %v", err)
	}
	equal(t, "the renewed certificate is still served", second.Equal(presented(t, a, "web.test")), true)
	equal(t, "the orders", ca.Issued(), 2)
	load.Clean()
}

func TestAFailedOrderSaysWhyAndTakesNothingAway(t *testing.T) {
	c := empty(t)
	ca := acme.Start(t)
	up := c.Up(append(ca.Flags(), cluster.HTTPS)...)
	web := c.App("web", 1)
	auto := withTLS(t, web, "auto")
	c.Start("apply", "-f", auto).Exits(1).Says("no certificate for web.test: the CA says: ",
		"tried again in", "http://web.test")
	equal(t, "the redirect without a certificate", redirection(t, up, "http://web.test/"), "")
	status := certificateOf(c, "web")
	equal(t, "the state", status.State, "failed")
	c.Run("events").Says("certificate.failed", status.Problem)

	own := selfSigned(t, time.Hour, "web.test")
	says(t, c, up.Config, own.key+own.cert, 0, "stored", "secret", "set", "both")
	c.Run("apply", "-f", withTLS(t, web, "{cert: both, key: both}"))
	instances := c.Settled("web", 1)
	c.Start("apply", "-f", auto).Exits(1).Says("it keeps its last one")
	equal(t, "the last certificate is still served", presented(t, up, "web.test").Equal(own.leaf), true)

	ca.Reach(up)
	c.Run("apply", "-f", auto)
	_, err := cluster.Call[steer.Answer](up.SecureTransport(ca.Roots), http.MethodGet, web.SecureURL("/"), nil)
	if err != nil {
		t.Error(err)
	}
	c.Apply(web)
	c.Run("apply", "-f", auto)
	equal(t, "the orders, after tls has gone and come back", ca.Issued(), 1)
	undisturbed(t, c, instances...)
}

func TestApplyStopsWaitingForASilentCA(t *testing.T) {
	c := empty(t)
	silent, err := net.Listen("tcp", c.NewIP()+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	up := c.Up(cluster.HTTPS, "--acme-url", "https://"+silent.Addr().String())
	auto := withTLS(t, c.App("web", 1), "auto")
	c.Run("apply", "--detach", "-f", auto)
	apply := c.Start("apply", "-f", auto).Says("ordering a certificate for web.test")
	c.Start("apply", "--timeout", "1s", "-f", auto).Exits(3)
	equal(t, "the state", certificateOf(c, "web").State, "pending")
	equal(t, "the redirect meanwhile", redirection(t, up, "http://web.test/"), "")
	_ = silent.Close()
	apply.Exits(1).Says("cannot be reached")
}

func TestARouterWithOnlyHTTPSGetsCertificatesAndTheirRenewals(t *testing.T) {
	c := empty(t)
	ca := acme.StartWithLifetime(t, 5*time.Second)
	c.Server(cluster.Env("SSL_CERT_FILE", ca.CertFile))
	router := c.Router("front", "--http", "", cluster.HTTPS, "--acme-url", ca.URL)
	ca.Reach(router)
	c.Run("apply", "--detach", "-f", withTLS(t, c.App("web", 1), "auto"))
	first := awaitSuccessor(t, c, router, nil)
	if second := awaitSuccessor(t, c, router, first); !second.NotAfter.After(first.NotAfter) {
		t.Error("the second certificate ends no later than the first")
	}
	c.Run("events").Says("certificate.issued", "certificate.renewed")
}
