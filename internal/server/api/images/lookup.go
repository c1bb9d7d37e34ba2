package images

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/core/model"
)

// lookupTimeout is how long a registry has to say what a name stands for.
const lookupTimeout = 8 * time.Second

// lookupKey is an image's name, and the secret that it is asked for with.
type lookupKey struct{ name, secret string }

// lookup asks its registry each question once, so apps that name the same image get the same answer.
type lookup struct {
	image    func() (*registry.Image, error)
	settings func() ([]model.ImageSettings, error)
}

func (p *pinner) lookup(ctx context.Context, name, secret string) lookup {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := lookupKey{name, secret}
	if l, asked := p.lookups[key]; asked {
		return l
	}
	var l lookup
	l.image = sync.OnceValues(func() (*registry.Image, error) { return p.open(ctx, key) })
	l.settings = sync.OnceValues(func() ([]model.ImageSettings, error) {
		image, err := l.image()
		if err != nil {
			return nil, err
		}
		return readSettings(ctx, image)
	})
	p.lookups[key] = l
	return l
}

func (p *pinner) open(ctx context.Context, key lookupKey) (*registry.Image, error) {
	secret, exists := p.pullSecret(key.secret)
	if !exists {
		return nil, fmt.Errorf("the secret %s no longer exists", key.secret)
	}
	logins, err := registry.LoginsOf(&model.Image{PullSecret: key.secret}, secret)
	if err != nil {
		return nil, err
	}
	access, err := registry.NewAccess(key.name, logins)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return access.Open(ctx)
}

func (p *pinner) pullSecret(name string) (value []byte, exists bool) {
	at := slices.IndexFunc(p.given, func(secret *model.GivenSecret) bool { return secret.GetName() == name })
	if at >= 0 {
		return p.given[at].Value, true
	}
	return p.state.Secret(name).GetValue(), name == "" || p.state.Secret(name) != nil
}

// settings reads the settings of each build of a pinned image.
func (p *pinner) settings(ctx context.Context, image *model.Image) ([]model.ImageSettings, error) {
	byName := p.lookup(ctx, image.Name, image.PullSecret)
	if found, err := byName.image(); err == nil && found.Digest() == image.Digest {
		return byName.settings()
	}
	return p.lookup(ctx, image.Pinned(), image.PullSecret).settings()
}

func readSettings(ctx context.Context, image *registry.Image) (builds []model.ImageSettings, _ error) {
	configs, err := image.Configs(ctx)
	for _, c := range configs {
		builds = append(builds, model.ImageSettings{
			Volumes:    c.Volumes,
			Entrypoint: c.Entrypoint,
			Cmd:        c.Cmd,
			Env:        c.Env,
		})
	}
	return builds, err
}
