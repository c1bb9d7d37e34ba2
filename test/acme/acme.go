// Package acme runs pebble, Let's Encrypt's CA for tests, inside the test's process. It really validates
// challenges, and speaks only to loopback: its own DNS server resolves every name to two ports of its own,
// which pass connections on to the routers that it has been pointed at.
//
//	ca := acme.Start(t)
//	up := c.Up(append(ca.Flags(), cluster.HTTPS)...)
//	ca.Reach(up)
//	c.Apply(web) // With tls: auto.
//	load := up.SecureLoad(web, cluster.Steady, ca.Roots)
package acme

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"

	"github.com/belay-run/belay/test/cluster"
)

// configure sets what pebble takes only from the environment: no random pauses, and every order validated.
var configure = sync.OnceFunc(func() {
	for name, value := range map[string]string{
		"PEBBLE_VA_NOSLEEP":      "1",
		"PEBBLE_VA_ALWAYS_VALID": "0",
		"PEBBLE_WFE_NONCEREJECT": "0",
		"PEBBLE_AUTHZREUSE":      "0",
	} {
		_ = os.Setenv(name, value) // The names are valid.
	}
})

// CA is one pebble.
type CA struct {
	// URL is its directory's, and CertFile is what SSL_CERT_FILE must name for a server to call that.
	URL, CertFile string
	// Roots has the root of the certificates that it issues.
	Roots *x509.CertPool

	t           testing.TB
	store       *db.MemoryStore
	http, https *forwarder
	issued      atomic.Int32
	orders      atomic.Int32
	validations atomic.Int32
	// refusal answers new orders in pebble's place, if it is set.
	refusal atomic.Pointer[http.HandlerFunc]
}

// Start runs a CA until the test ends. Its certificates last for 90 days.
func Start(t testing.TB) *CA {
	t.Helper()
	return StartWithLifetime(t, 90*24*time.Hour)
}

// StartWithLifetime is Start for certificates that last for so many whole seconds.
func StartWithLifetime(t testing.TB, lifetime time.Duration) *CA {
	t.Helper()
	configure()
	c := &CA{t: t, store: db.NewMemoryStore(), http: forward(t), https: forward(t), Roots: x509.NewCertPool()}
	quiet := log.New(io.Discard, "", 0)
	authority := ca.New(quiet, c.store, "", "ecdsa", 0, 1, map[string]ca.Profile{
		"default": {ValidityPeriod: uint64(lifetime / time.Second)},
	})
	validator := va.New(quiet, c.http.port, c.https.port, false, resolve(t), c.store)
	front := wfe.New(quiet, c.store, validator, authority, []string{"ca.test"}, false, false, 0, 0)
	c.Roots.AddCert(authority.GetRootCert(0).Cert)

	handler := http.NewServeMux()
	pebble := front.Handler()
	handler.Handle("/", pebble)
	handler.HandleFunc("/finalize-order/", func(w http.ResponseWriter, r *http.Request) {
		c.issued.Add(1)
		pebble.ServeHTTP(w, r)
	})
	handler.HandleFunc("/chalZ/", func(w http.ResponseWriter, r *http.Request) {
		c.validations.Add(1)
		pebble.ServeHTTP(w, r)
	})
	handler.HandleFunc("/order-plz", func(w http.ResponseWriter, r *http.Request) {
		c.orders.Add(1)
		if refuse := c.refusal.Load(); refuse != nil {
			(*refuse)(w, r)
		} else {
			pebble.ServeHTTP(w, r)
		}
	})
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	c.URL, c.CertFile = server.URL+wfe.DirectoryPath, filepath.Join(t.TempDir(), "ca.pem")
	err := os.WriteFile(c.CertFile, pem.EncodeToMemory(&pem.Block{
		Type:  "CERTIFICATE",
		Bytes: server.Certificate().Raw,
	}), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Flags have a server of a [cluster.Cluster] order here.
func (c *CA) Flags() []string {
	return []string{"--acme-url", c.URL, "--acme-email", "ops@example.com", cluster.Env("SSL_CERT_FILE", c.CertFile)}
}

// Reach has every name lead to these daemons' routers, which take the CA's connections in turn. With none,
// every challenge fails.
func (c *CA) Reach(routers ...*cluster.Daemon) {
	var plain, secure []string
	for _, router := range routers {
		if router.HTTP != "" {
			plain = append(plain, router.HTTP)
		}
		if router.HTTPS != "" {
			secure = append(secure, router.HTTPS)
		}
	}
	c.http.targets.Store(&plain)
	c.https.targets.Store(&secure)
}

// Issued counts the orders that got as far as asking for their certificate.
func (c *CA) Issued() int { return int(c.issued.Load()) }

// Orders counts the requests for a new order.
func (c *CA) Orders() int { return int(c.orders.Load()) }

// Validations counts the challenges that it has been asked to check.
func (c *CA) Validations() int { return int(c.validations.Load()) }

// Defer has it answer new orders with a status, a kind of problem and a Retry-After, which pebble itself never does.
func (c *CA) Defer(status int, problem, retryAfter string) {
	c.refusal.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/problem+json")
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"type": "urn:ietf:params:acme:error:%s", "detail": "not now"}`, problem)
	})))
}

// Refuse has it reject orders for a name, and for those under it.
func (c *CA) Refuse(name string) {
	c.t.Helper()
	if err := c.store.AddBlockedDomain(name); err != nil {
		c.t.Fatal(err)
	}
}

// Recall has it advise that a certificate be replaced at once.
func (c *CA) Recall(leaf *x509.Certificate) {
	c.t.Helper()
	ago := func(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }
	advice := fmt.Sprintf(`{"suggestedWindow": {"start": %q, "end": %q}}`, ago(time.Hour), ago(time.Minute))
	if err := c.store.SetARIResponse(leaf.SerialNumber, advice); err != nil {
		c.t.Fatal(err)
	}
}
