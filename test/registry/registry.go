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
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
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
	// Stall, unless it is nil, holds up every download of a layer until it is closed.
	Stall atomic.Pointer[chan struct{}]

	images http.Handler
	// configs has the digest of each image's configuration.
	configs sync.Map
	// mu guards Password against Rotate.
	mu sync.Mutex
}

// New starts one.
func New(t testing.TB) *Registry {
	t.Helper()
	r := &Registry{t: t, Password: rand.Text()}
	r.images = registry.New(registry.Logger(log.New(io.Discard, "", 0)),
		registry.WithBlobHandler(registry.NewDiskBlobHandler(t.TempDir())))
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
	r.mu.Lock()
	known := username == Username && password == r.Password
	r.mu.Unlock()
	_, isConfig := r.configs.Load(path.Base(request.URL.Path))
	stall := r.Stall.Load()
	if stall != nil && !isConfig && request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/") {
		select {
		case <-*stall:
		case <-request.Context().Done():
		}
	}
	switch path := request.URL.Path; {
	case r.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case (path == "/v2/" || strings.HasPrefix(path, "/v2/private/")) && !known:
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		r.images.ServeHTTP(w, request)
	}
}

// Rotate gives it a new Password, as when a token expires.
func (r *Registry) Rotate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Password = rand.Text()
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
	tag := r.tag(tagged)
	r.must(remote.Write(tag, r.build(image), r.login()))
	return tag.String()
}

// PushIndex is Push for an image with a build for each of several architectures.
func (r *Registry) PushIndex(tagged string, builds ...Image) string {
	r.t.Helper()
	var index v1.ImageIndex = empty.Index
	for _, build := range builds {
		platform := &v1.Platform{OS: "linux", Architecture: build.Architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        r.build(build),
			Descriptor: v1.Descriptor{Platform: platform},
		})
	}
	tag := r.tag(tagged)
	r.must(remote.WriteIndex(tag, index, r.login()))
	return tag.String()
}

// Pinned is the whole name, by its digest, of the image that a tag stands for.
func (r *Registry) Pinned(tagged string) string {
	r.t.Helper()
	tag := r.tag(tagged)
	found, err := remote.Head(tag, r.login())
	r.must(err)
	return tag.Digest(found.Digest.String()).Name()
}

// Delete removes a tag, or with a name that Pinned has given an image.
func (r *Registry) Delete(whole string) {
	r.t.Helper()
	reference, err := name.ParseReference(whole, name.Insecure)
	r.must(err)
	r.must(remote.Delete(reference, r.login()))
}

func (r *Registry) build(image Image) v1.Image {
	r.t.Helper()
	built, err := image.build()
	r.must(err)
	config, err := built.ConfigName()
	r.must(err)
	r.configs.Store(config.String(), true)
	return built
}

func (r *Registry) tag(tagged string) name.Tag {
	r.t.Helper()
	tag, err := name.NewTag(r.Host+"/"+tagged, name.Insecure)
	r.must(err)
	return tag
}

func (r *Registry) login() remote.Option {
	return remote.WithAuth(&authn.Basic{Username: Username, Password: r.Password})
}

func (r *Registry) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
