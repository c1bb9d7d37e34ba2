// Package registry talks to the registries of images: it says which digest a name stands for, gives a puller
// its way in, and words what goes wrong.
//
// It speaks plain HTTP only to loopback, unless containerd's settings for a host say otherwise.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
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
)

// hostSettings is where containerd's tools look for a registry's authorities and mirrors.
const hostSettings = "/etc/containerd/certs.d"

// silence is how long a registry may send nothing.
const silence = time.Minute

// Hush keeps containerd's libraries from logging. Their errors are returned.
var Hush = sync.OnceFunc(func() { log.L.Logger.SetOutput(io.Discard) })

// Access is the way to one image.
type Access struct {
	// Name is whole, with its registry, and with a tag or a digest.
	Name  reference.Named
	login Login
}

// To reads an image's name, and finds its registry's login.
func To(name string, logins Logins) (Access, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return Access{}, fmt.Errorf("%q is not an image's name", name)
	}
	login, err := logins.at(reference.Domain(named))
	return Access{named, login}, err
}

// Resolver is for containerd's client.
func (a Access) Resolver(ctx context.Context) remotes.Resolver {
	Hush()
	own, _ := docker.DefaultHost(reference.Domain(a.Name))
	return docker.NewResolver(docker.ResolverOptions{Hosts: config.ConfigureHosts(ctx, config.HostOptions{
		HostDir: config.HostDirFromRoot(hostSettings),
		Credentials: func(host string) (string, string, error) {
			if host != own { // A mirror, or wherever a download was sent on to.
				return "", "", nil
			}
			return a.login.Username, a.login.Password, nil
		},
		UpdateClient: func(c *http.Client) error {
			if transport, ok := c.Transport.(*http.Transport); ok {
				transport.DialContext = dialImpatiently
			}
			return nil
		},
	})})
}

// Digest asks the registry what the name stands for now.
func (a Access) Digest(ctx context.Context) (string, error) {
	_, found, err := a.Resolver(ctx).Resolve(ctx, a.Name.String())
	if err != nil {
		return "", a.Explain(err)
	}
	if !images.IsManifestType(found.MediaType) && !images.IsIndexType(found.MediaType) {
		return "", &Error{fmt.Sprintf("%s is not an image, but of the type %q", reference.FamiliarString(a.Name), found.MediaType), true}
	}
	return found.Digest.String(), nil
}

// Error says why an image cannot be had.
type Error struct {
	text string
	// Refused says that the registry has answered no, so that asking again is of no use.
	Refused bool
}

func (e *Error) Error() string { return e.text }

// Explain words the failure of a request about the image.
func (a Access) Explain(err error) *Error {
	name, host := reference.FamiliarString(a.Name), reference.Domain(a.Name)
	status, answered := errors.AsType[remoteerrors.ErrUnexpectedStatus](err)
	denied := status.StatusCode == http.StatusUnauthorized || status.StatusCode == http.StatusForbidden || errors.Is(err, docker.ErrInvalidAuthorization)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	causes := strings.Split(err.Error(), ": ")
	switch {
	case denied && a.login == Login{}:
		return &Error{fmt.Sprintf("%s has no public image %s; check the name, or give credentials with pull_secret", host, name), true}
	case denied:
		return &Error{fmt.Sprintf("%s refuses the credentials for %s; check them, and that they may pull it", host, name), true}
	case errdefs.IsNotFound(err):
		return &Error{fmt.Sprintf("%s has no image %s; check the name and the tag, and that it was pushed", host, name), true}
	case answered:
		return &Error{text: fmt.Sprintf("%s answered %d %s for %s", host, status.StatusCode, http.StatusText(status.StatusCode), name)}
	case untrusted:
		return &Error{text: fmt.Sprintf("the certificate of %s is not trusted: %s; put its authority in %s/%[1]s/ca.crt", host, causes[len(causes)-1], hostSettings)}
	case errors.Is(err, context.DeadlineExceeded):
		return &Error{text: fmt.Sprintf("%s did not answer in time for %s", host, name)}
	}
	return &Error{text: fmt.Sprintf("cannot get %s from %s: %s", name, host, causes[len(causes)-1])}
}

func dialImpatiently(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return impatient{conn}, nil
}

// impatient bounds each silence, since a whole pull may rightly take hours.
type impatient struct{ net.Conn }

func (c impatient) Read(data []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silence))
	return c.Conn.Read(data)
}
