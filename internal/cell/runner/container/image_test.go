package container

import (
	"context"
	"errors"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// onlyBlob is a content store that has one digest.
type onlyBlob digest.Digest

func (b onlyBlob) Info(_ context.Context, wanted digest.Digest) (content.Info, error) {
	if wanted != digest.Digest(b) {
		return content.Info{}, errdefs.ErrNotFound
	}
	return content.Info{Digest: wanted}, nil
}

func TestAnIndexWithoutThisPlatformIsToldFromAMissingImage(t *testing.T) {
	children := func(_ context.Context, part ocispec.Descriptor) ([]ocispec.Descriptor, error) {
		if part.Digest != "fetched" {
			return nil, errdefs.ErrNotFound
		}
		return []ocispec.Descriptor{{Platform: &ocispec.Platform{OS: "plan9", Architecture: "mips"}}}, nil
	}
	// These are the handlers of containerd's own pull.
	pull := images.LimitManifests(images.FilterPlatforms(children, platforms.Default()), platforms.Default(), 1)
	handler := detectMissingPlatform(onlyBlob("fetched"))(pull)
	for index, want := range map[digest.Digest]error{"fetched": errNoPlatform, "gone": errdefs.ErrNotFound} {
		_, err := handler.Handle(t.Context(), ocispec.Descriptor{MediaType: ocispec.MediaTypeImageIndex, Digest: index})
		if !errors.Is(err, want) {
			t.Errorf("the index %q gives %v, want %v", index, err, want)
		}
	}
}
