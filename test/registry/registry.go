// Package registry is a real registry on loopback, and builds the images that tests put in it from the
// machine's own files.
package registry

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Username may pull the repositories under private/, with the registry's Password.
const Username = "puller"

// Registry lasts as long as its test.
type Registry struct {
	t testing.TB
	// Host is its address.
	Host, Password string
	// Down has it answer every request with 503.
	Down atomic.Bool
	// Stall, unless it is nil, holds up every download of a blob until it is closed.
	Stall atomic.Pointer[chan struct{}]

	images http.Handler
}

// New starts one.
func New(t testing.TB) *Registry {
	t.Helper()
	r := &Registry{t: t, Password: rand.Text()}
	r.images = registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(registry.NewDiskBlobHandler(t.TempDir())))
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Serve has it answer on another listener too, such as that at its Host in another network namespace.
func (r *Registry) Serve(listener net.Listener) {
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r}}
	server.Start()
	r.t.Cleanup(server.Close)
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	username, password, _ := request.BasicAuth()
	if stall := r.Stall.Load(); stall != nil && request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/") {
		select {
		case <-*stall:
		case <-request.Context().Done():
		}
	}
	switch path := request.URL.Path; {
	case r.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case (path == "/v2/" || strings.HasPrefix(path, "/v2/private/")) && (username != Username || password != r.Password):
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		r.images.ServeHTTP(w, request)
	}
}

// Secret is a Kubernetes document with the login for this registry.
func (r *Registry) Secret(name string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Secret
metadata: {name: %s}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {%q: {"username": %q, "password": %q}}}'}
`, name, r.Host, Username, r.Password)
}

// Push puts an image under a repository and a tag, as in web:1, and returns its whole name.
func (r *Registry) Push(tagged string, image Image) string {
	r.t.Helper()
	reference, err := name.NewTag(r.Host+"/"+tagged, name.Insecure)
	if err != nil {
		r.t.Fatal(err)
	}
	built, err := image.build()
	if err == nil {
		err = remote.Write(reference, built, remote.WithAuth(&authn.Basic{Username: Username, Password: r.Password}))
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return reference.String()
}
