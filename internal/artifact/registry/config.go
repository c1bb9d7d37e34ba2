package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// These bound the indexes, manifests and configurations that are read for one image.
const (
	maxDocuments    = 16
	maxDocumentSize = 4 << 20
)

// cellPlatforms are those that a cell can have.
var cellPlatforms = []ocispec.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}}

// Configs reads the image's own settings, for each of its builds that a cell could choose. It downloads no layer.
func (i *Image) Configs(ctx context.Context) ([]ocispec.ImageConfig, error) {
	fetcher, err := i.Resolver.Fetcher(ctx, i.name.String())
	if err != nil {
		return nil, i.Explain(err)
	}
	source := &remoteProvider{image: i, fetcher: fetcher, read: map[digest.Digest][]byte{}}
	var configs []ocispec.ImageConfig
	for _, platform := range cellPlatforms {
		config, err := source.config(ctx, platform)
		switch {
		case source.failure != nil:
			return nil, source.failure
		case errdefs.IsNotFound(err): // It has no such build.
		case err != nil:
			return nil, source.invalid("its manifest or its configuration is not valid")
		default:
			configs = append(configs, config)
		}
	}
	return configs, nil
}

// remoteProvider lets containerd's library read from a registry as it does from a cell's store.
type remoteProvider struct {
	image   *Image
	fetcher remotes.Fetcher
	read    map[digest.Digest][]byte
	// failure is that of the last download.
	failure *Error
}

func (p *remoteProvider) config(ctx context.Context, platform ocispec.Platform) (ocispec.ImageConfig, error) {
	var file struct{ Config ocispec.ImageConfig }
	descriptor, err := images.Config(ctx, p, p.image.root, platforms.Only(platform))
	if err != nil {
		return file.Config, err
	}
	if _, err := p.ReaderAt(ctx, descriptor); err != nil {
		return file.Config, err
	}
	err = json.Unmarshal(p.read[descriptor.Digest], &file)
	return file.Config, err
}

func (p *remoteProvider) ReaderAt(ctx context.Context, descriptor ocispec.Descriptor) (content.ReaderAt, error) {
	data, known := p.read[descriptor.Digest]
	if !known {
		data, p.failure = p.download(ctx, descriptor)
		if p.failure != nil {
			return nil, p.failure
		}
		p.read[descriptor.Digest] = data
	}
	return blob{bytes.NewReader(data)}, nil
}

func (p *remoteProvider) download(ctx context.Context, descriptor ocispec.Descriptor) ([]byte, *Error) {
	switch {
	case len(p.read) == maxDocuments || descriptor.Size > maxDocumentSize:
		return nil, p.invalid("its manifests or its configuration are too large")
	case descriptor.Digest.Validate() != nil:
		return nil, p.invalid("it has a digest that is not valid")
	}
	descriptor.URLs = nil // They may lead anywhere.
	body, err := p.fetcher.Fetch(ctx, descriptor)
	if err != nil {
		return nil, p.image.Explain(err)
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxDocumentSize))
	if err != nil {
		return nil, p.image.Explain(err)
	}
	if descriptor.Digest.Algorithm().FromBytes(data) != descriptor.Digest {
		return nil, p.invalid("what the registry sent does not match its digest")
	}
	return data, nil
}

func (p *remoteProvider) invalid(cause string) *Error {
	return refusal("cannot read the image %s: %s; build and push it again",
		reference.FamiliarString(p.image.name), cause)
}

type blob struct{ *bytes.Reader }

func (blob) Close() error { return nil }
