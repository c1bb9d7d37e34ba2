// Package registry talks to the registries of images: it resolves a name to a digest, reads an image's settings,
// gives containerd a resolver with the right credentials, and explains what goes wrong.
//
// It speaks plain HTTP only to loopback, unless containerd's settings for a host say otherwise.
package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/core/remotes/docker/config"
	remoteerrors "github.com/containerd/containerd/v2/core/remotes/errors"
	"github.com/containerd/errdefs"
	"github.com/containerd/log"
	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// hostSettings is where containerd's tools look for a registry's authorities and mirrors.
const hostSettings = "/etc/containerd/certs.d"

// idleTimeout is how long a registry may send nothing.
const idleTimeout = time.Minute

// DiscardLogs keeps containerd's libraries from logging. Their errors are returned.
var DiscardLogs = sync.OnceFunc(func() { log.L.Logger.SetOutput(io.Discard) })

// Access is an image's name, with the credentials that may be tried for it.
type Access struct {
	// Name is whole, with its registry, and with a tag or a digest.
	Name   reference.Named
	logins Logins
}

// NewAccess reads an image's name, and checks that a pull secret has credentials for its registry.
func NewAccess(name string, logins Logins) (Access, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return Access{}, fmt.Errorf("%q is not an image's name", name)
	}
	login, _ := logins.password(named)
	if host := reference.Domain(named); !logins.fromMachine && login == (Login{}) && logins.helper(host) == "" {
		return Access{}, fmt.Errorf("the pull_secret has no credentials for %s", host)
	}
	return Access{named, logins}, nil
}

// HasOwnLogin reports whether a password is meant for the image, and not just for another path in its registry.
func (a Access) HasOwnLogin() bool {
	_, fits := a.logins.password(a.Name)
	return fits
}

// SameName reports whether two names are spellings of one, as postgres and library/postgres:latest are.
func SameName(a, b string) bool {
	first, err := reference.ParseDockerRef(a)
	second, other := reference.ParseDockerRef(b)
	return err == nil && other == nil && first.String() == second.String()
}

// SameRegistry reports whether two names are of images in one registry.
func SameRegistry(a, b string) bool {
	first, err := reference.ParseDockerRef(a)
	second, other := reference.ParseDockerRef(b)
	return err == nil && other == nil && reference.Domain(first) == reference.Domain(second)
}

// Image is an image that its registry has resolved, with the login that worked.
type Image struct {
	// Resolver is for containerd's client.
	Resolver remotes.Resolver
	name     reference.Named
	login    Login
	root     ocispec.Descriptor
}

// Digest is what the name stood for when it was opened.
func (i *Image) Digest() string { return i.root.Digest.String() }

// Open asks the registry what the name stands for now. It tries a credential helper's login, then a password, and
// then, unless an app has given those, none. If all are refused, it reports the first.
func (a Access) Open(ctx context.Context) (*Image, error) {
	logins, firstErr := a.candidates(ctx)
	for _, login := range logins {
		image, err := a.openWith(ctx, login)
		switch {
		case err == nil:
			return image, nil
		case !err.Refused:
			return nil, err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, cmp.Or(firstErr, refusal("the pull_secret's credential helper has no credentials for %s",
		reference.Domain(a.Name)))
}

// candidates lists the logins to try, and says why one is missing from them.
func (a Access) candidates(ctx context.Context) (logins []Login, missing *Error) {
	if a.logins.readError != nil {
		missing = refusal("%v", a.logins.readError)
	}
	var fromHelper Login
	host := reference.Domain(a.Name)
	if helper := a.logins.helper(host); helper != "" {
		fromHelper, missing = askHelper(ctx, helper, host)
	}
	stored, _ := a.logins.password(a.Name)
	logins = slices.DeleteFunc([]Login{fromHelper, stored}, func(login Login) bool { return login == Login{} })
	if a.logins.fromMachine {
		logins = append(logins, Login{})
	}
	return logins, missing
}

func (a Access) openWith(ctx context.Context, login Login) (*Image, *Error) {
	image := &Image{Resolver: a.resolver(ctx, login), name: a.Name, login: login}
	var err error
	_, image.root, err = image.Resolver.Resolve(ctx, a.Name.String())
	if err != nil {
		return nil, image.Explain(err)
	}
	if kind := image.root.MediaType; !images.IsManifestType(kind) && !images.IsIndexType(kind) {
		return nil, refusal("%s is not an image, but of the type %q", reference.FamiliarString(a.Name), kind)
	}
	return image, nil
}

func (a Access) resolver(ctx context.Context, login Login) remotes.Resolver {
	DiscardLogs()
	own, _ := docker.DefaultHost(reference.Domain(a.Name))
	return docker.NewResolver(docker.ResolverOptions{Hosts: config.ConfigureHosts(ctx, config.HostOptions{
		HostDir: config.HostDirFromRoot(hostSettings),
		Credentials: func(host string) (string, string, error) {
			if host != own { // A mirror, or wherever a download was sent on to.
				return "", "", nil
			}
			return login.Username, login.Password, nil
		},
		UpdateClient: func(c *http.Client) error {
			if transport, ok := c.Transport.(*http.Transport); ok {
				transport.DialContext = dialWithIdleTimeout
			}
			return nil
		},
	})})
}

// Error says why an image cannot be fetched.
type Error struct {
	text string
	// Refused says that the registry has answered no, so that asking again is of no use.
	Refused bool
}

func (e *Error) Error() string { return e.text }

func refusal(format string, args ...any) *Error { return &Error{fmt.Sprintf(format, args...), true} }
func failure(format string, args ...any) *Error { return &Error{text: fmt.Sprintf(format, args...)} }

// Explain describes the failure of a request about the image.
func (i *Image) Explain(err error) *Error {
	name := reference.FamiliarString(i.name)
	host := reference.Domain(i.name)
	status, answered := errors.AsType[remoteerrors.ErrUnexpectedStatus](err)
	denied := status.StatusCode == http.StatusUnauthorized || status.StatusCode == http.StatusForbidden ||
		errors.Is(err, docker.ErrInvalidAuthorization)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	causes := strings.Split(err.Error(), ": ")
	switch {
	case denied && i.login == Login{}:
		return refusal("%s has no public image %s; check the name, or give credentials with pull_secret", host, name)
	case denied:
		return refusal("%s refuses the credentials for %s; check them, and that they may pull it", host, name)
	case errdefs.IsNotFound(err):
		return refusal("%s has no image %s; check the name and the tag, and that it was pushed", host, name)
	case answered:
		return failure("%s answered %d %s for %s", host, status.StatusCode, http.StatusText(status.StatusCode), name)
	case untrusted:
		return failure("the certificate of %s is not trusted: %s; put its authority in %s/%[1]s/ca.crt",
			host, causes[len(causes)-1], hostSettings)
	case errors.Is(err, context.DeadlineExceeded):
		return failure("%s did not answer in time for %s", host, name)
	}
	return failure("cannot get %s from %s: %s", name, host, causes[len(causes)-1])
}

func dialWithIdleTimeout(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return idleTimeoutConn{conn}, nil
}

// idleTimeoutConn bounds each read and not the connection, since a whole pull may rightly take hours.
type idleTimeoutConn struct{ net.Conn }

func (c idleTimeoutConn) Read(data []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Read(data)
}
