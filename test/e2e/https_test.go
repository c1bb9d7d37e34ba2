package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

// pemPair is a certificate that is its own root, and its key.
type pemPair struct {
	leaf      *x509.Certificate
	cert, key string
}

func selfSigned(t *testing.T, left time.Duration, hosts ...string) pemPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: rand.Text()},
		DNSNames:  hosts,
		NotBefore: time.Now().Add(-48 * time.Hour),
		NotAfter:  time.Now().Add(left),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	leaf, unread := x509.ParseCertificate(der)
	keyDER, unwritten := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(err, unread, unwritten); err != nil {
		t.Fatal(err)
	}
	return pemPair{
		leaf, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
}

// withTLS writes a manifest whose tls is some YAML.
func withTLS(t *testing.T, app cluster.App, setting string) string {
	t.Helper()
	document, err := json.Marshal(app)
	path := filepath.Join(t.TempDir(), "app.yaml")
	err = errors.Join(err,
		os.WriteFile(path, fmt.Appendf(nil, "{tls: %s, %s", setting, document[1:]), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// says runs a command with some input, and checks its exit code and a part of what it prints.
func says(t *testing.T, c *cluster.Cluster, config, stdin string, code int, want string, args ...string) {
	t.Helper()
	command := c.Prepare(config, args...)
	command.Stdin = strings.NewReader(stdin)
	output, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != code || !strings.Contains(string(output), want) {
		t.Fatalf("belay %s: want exit code %d and %q, got %d and:\n%s",
			strings.Join(args, " "), code, want, got, output)
	}
}

// presented is the certificate that a router shows for a name, valid or not, or nil.
func presented(t *testing.T, router *cluster.Daemon, name string) *x509.Certificate {
	t.Helper()
	conn, err := (&tls.Dialer{
		Config: &tls.Config{ServerName: name, InsecureSkipVerify: true},
	}).DialContext(withTimeout(t), "tcp", router.HTTPS)
	if err != nil {
		if !strings.Contains(err.Error(), "unrecognized name") {
			t.Fatal(err)
		}
		return nil
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
}

// redirection is where a plain POST is sent, or empty if the app answers it.
func redirection(t *testing.T, router *cluster.Daemon, url string, header ...string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(withTimeout(t), http.MethodPost, url, strings.NewReader("an order"))
	if err != nil {
		t.Fatal(err)
	}
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	response, err := router.Transport().RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	location := response.Header.Get("Location")
	want := map[bool]int{true: http.StatusOK, false: http.StatusPermanentRedirect}[location == ""]
	if response.StatusCode != want {
		t.Fatalf("POST %s: status %d, to %q", url, response.StatusCode, location)
	}
	return location
}

func secureOrigin(router *cluster.Daemon, host string) string {
	_, port, _ := net.SplitHostPort(router.HTTPS)
	return "https://" + host + ":" + port
}

const ownPair = "{cert: cert, key: key}"

func TestHTTPSFromSecretsKeepsThePromise(t *testing.T) {
	c := empty(t)
	c.Release(1)
	up := c.Up(cluster.HTTPS, "--trusted-proxy", "127.0.0.0/8")
	first, second := selfSigned(t, time.Hour, "web.test", "*.web.test"),
		selfSigned(t, time.Hour, "web.test", "*.web.test")
	roots := x509.NewCertPool()
	roots.AddCert(first.leaf)
	roots.AddCert(second.leaf)
	says(t, c, up.Config, first.cert, 0, "stored", "secret", "set", "cert")
	says(t, c, up.Config, first.key, 0, "stored", "secret", "set", "key")
	web, docs := c.App("web", 1), c.App("docs", 1)
	web.Routes, docs.Routes = []string{"web.test", "*.web.test"}, []string{"web.test/docs"}
	c.Apply(docs)
	c.Run("apply", "-f", withTLS(t, web, ownPair)).Says(secureOrigin(up, "web.test"))

	equal(t, "the redirect", redirection(t, up, "http://A.web.test:81/a%2Fb?c=d&e"),
		secureOrigin(up, "a.web.test")+"/a%2Fb?c=d&e")
	equal(t, "the redirect of an app without tls", redirection(t, up, "http://web.test/docs"), "")
	equal(t, "the redirect of a challenge",
		redirection(t, up, "http://web.test/.well-known/acme-challenge/its-own"), "")
	equal(t, "the redirect behind a proxy that ended TLS",
		redirection(t, up, "http://web.test/", "X-Forwarded-Proto", "https"), "")
	equal(t, "the certificate of another name", presented(t, up, "a.b.web.test"), nil)

	h2 := up.SecureTransport(roots)
	h2.Protocols = new(http.Protocols)
	h2.Protocols.SetHTTP2(true)
	for url, app := range map[string]string{"https://a.web.test/": "web", "https://web.test/docs": "docs"} {
		answer, err := cluster.Call[steer.Answer](h2, http.MethodPost, url, []byte("an order"))
		equal(t, url+" over HTTP/2", fmt.Sprint(answer.App, answer.Header["X-Forwarded-Proto"], err),
			app+"[https] <nil>")
	}
	calls, err := grpc.NewClient("passthrough:///"+up.HTTPS, grpc.WithAuthority("web.test"), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, "")))
	if err != nil {
		t.Fatal(err)
	}
	_, err = grpc_health_v1.NewHealthClient(calls).Check(withTimeout(t),
		&grpc_health_v1.HealthCheckRequest{Service: "web"})
	equal(t, "the error of a gRPC call", errors.Join(err, calls.Close()), nil)
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: up.SecureTransport(roots)}}
	//nolint:bodyclose // Dial keeps the body.
	socket, _, err := websocket.Dial(withTimeout(t), web.SecureURL("/socket"), options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = socket.CloseNow() }()

	load, old := up.SecureLoad(web, cluster.Steady, roots), c.Settled("web", 1)
	says(t, c, up.Config, second.cert, 0,
		"web.test keeps its certificate for now, since the key in the secret key does not belong",
		"secret", "set", "cert")
	equal(t, "the first certificate is served between the two", presented(t, up, "web.test").Equal(first.leaf), true)
	up.Upgrade(c.Release(2))
	equal(t, "and by a router that starts then", presented(t, up, "web.test").Equal(first.leaf), true)
	says(t, c, up.Config, second.key, 0, "web.test has the new certificate", "secret", "set", "key")
	c.Await(func() error {
		if !presented(t, up, "web.test").Equal(second.leaf) {
			return errors.New("the second certificate is not served")
		}
		return nil
	})
	equal(t, "the WebSocket's error after all that", echo(withTimeout(t), socket, "still here"), nil)
	undisturbed(t, c, old...)
	_ = socket.CloseNow()
	c.Run("apply", "-f", withTLS(t, web.Next(), ownPair))
	unroutedBeforeSignal(t, c, old...)
	load.Clean()

	shown := up.Stderr() + c.Run("events").Stdout() + c.Run("status", "web", "-o", "json").Stdout()
	for _, path := range []string{"state.db", "state.db-wal"} {
		stored, _ := os.ReadFile(filepath.Join(up.Dir, path))
		shown += string(stored)
	}
	equal(t, "a key is shown, or stored in the clear",
		strings.Contains(shown, strings.Split(second.key, "\n")[2]), false)

	c.Start("secret", "rm", "key").Exits(1).Says("in use by the tls of web")
	c.Apply(web.Next())
	equal(t, "the redirect once tls is removed", redirection(t, up, "http://web.test/"), "")
	c.Run("secret", "rm", "key")
	c.Await(func() error {
		if presented(t, up, "web.test") != nil {
			return errors.New("the certificate is still served")
		}
		return nil
	})
}

func TestADrainedRouterAsksItsClientsToConnectAgain(t *testing.T) {
	c := empty(t)
	c.Server()
	router := c.Router("front", append(checkedAt(c), cluster.HTTPS)...)
	own, roots := selfSigned(t, time.Hour, "web.test"), x509.NewCertPool()
	roots.AddCert(own.leaf)
	c.SetSecret("both", own.cert+own.key)
	c.ApplyText("name: web\ninstances: 0\ncommand: [app]\nroutes: [web.test]\ntls: {cert: both, key: both}").Exits(0)
	kept := func() bool {
		// No app is needed for an answer.
		request, err := http.NewRequestWithContext(withTimeout(t), http.MethodGet, "https://web.test/", nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Host = "nobody.test"
		response, err := router.SecureTransport(roots).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return !response.Close
	}
	c.Run("drain", "front")
	equal(t, "a connection is kept in a drain", kept(), false)
	c.Run("uncordon", "front")
	equal(t, "a connection is kept after it", kept(), true)
}

func TestTLSThatCannotBeServedOrIsAnothersIsRefused(t *testing.T) {
	c := empty(t)
	server := c.Server()
	good, expired := selfSigned(t, time.Hour, "web.test"), selfSigned(t, -time.Hour, "web.test")
	for name, value := range map[string]string{
		"cert": good.cert,
		"key":  good.key,
		"old":  expired.cert + expired.key,
		"word": "hunter2",
	} {
		says(t, c, server.Config, value, 0, "stored", "secret", "set", name)
	}
	apply := func(config, name, route, setting string, code int, want string) {
		t.Helper()
		says(t, c, config, fmt.Sprintf("name: %s\ninstances: 0\ncommand: [app]\nroutes: [%q]\ntls: %s",
			name, route, setting), code, want, "apply", "-f", "-")
	}
	admin := server.Config
	apply(admin, "web", "web.test", "{cert: cret, key: key}",
		1, "the secret cret, which does not exist; did you mean cert?")
	apply(admin, "web", "web.test", "{cert: word, key: key}", 1, "the secret word is not PEM")
	apply(admin, "web", "web.test", "{cert: cert, key: old}",
		1, "the key in the secret old does not belong to the certificate in cert")
	apply(admin, "web", "web.test", "{cert: old, key: old}", 1, "the certificate in the secret old expired at")
	apply(admin, "web", "*.web.test", ownPair, 1, `does not cover *.web.test; it is for "web.test"`)
	apply(admin, "web", "web.test/shop", ownPair, 0, "no live router takes HTTPS")
	apply(admin, "docs", "web.test/docs", "auto", 1, "docs shares web.test with web, which has tls: "+ownPair)
	says(t, c, admin, good.cert, 1, "the new value holds no private key", "secret", "set", "key")

	limited := filepath.Join(c.Dir, "limited.yaml")
	err := os.WriteFile(limited,
		[]byte(c.Run("token", "create", "--role", "deploy", "--app", "docs", "--config").Stdout()), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	apply(limited, "docs", "web.test/docs", ownPair, 1, "this token reaches only the secrets that its apps already use")
	apply(admin, "web", "web.test/shop", "", 0, "updated")
	apply(limited, "docs", "web.test/docs", "auto", 1, "docs cannot choose the certificate of")
	apply(admin, "web", "web.test/shop", "auto", 0, "updated")
	apply(limited, "docs", "web.test/docs", "auto", 0, "created")
}
