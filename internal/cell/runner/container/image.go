package container

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/mount"
	continuity "github.com/containerd/continuity/fs"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/moby/sys/signal"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/platform/wait"
)

const maxTags = 10_000

// Image is one that a cell has unpacked. It is not pruned until Unpin.
type Image struct {
	ImageConfig
	runtime *Runtime
	image   client.Image
	// layers names the snapshot of all its layers.
	layers string
}

// EnsureImage returns an image, and calls pulling first if the cell does not have it. The registry is asked nothing
// about one that the cell has and that is named by its digest.
func (r *Runtime) EnsureImage(ctx context.Context, access registry.Access, pulling func()) (*Image, error) {
	if _, pinned := access.Name.(reference.Digested); !pinned {
		found, err := r.digestOf(ctx, access)
		if err != nil {
			return nil, err
		}
		access.Name, err = reference.WithDigest(reference.TrimNamed(access.Name), digest.Digest(found))
		if err != nil {
			return nil, err
		}
	}
	name := access.Name.String()
	pullLock := r.images.pin(name)
	image, err := r.unpacked(ctx, name)
	if err == nil && image == nil {
		pulling()
		image, err = r.pullOnce(ctx, access, pullLock)
	}
	if err != nil {
		r.images.unpin(name)
	}
	return image, err
}

// digestOf asks a registry about a tag. While the registry is down, its last answer counts.
func (r *Runtime) digestOf(ctx context.Context, access registry.Access) (found string, _ error) {
	tag := access.Name.String()
	err := retry(ctx, func() error {
		image, err := access.Open(ctx)
		if err == nil {
			found = image.Digest()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if failure, ok := errors.AsType[*registry.Error](err); ok && !failure.Refused && r.tags[tag] != "" {
			found, err = r.tags[tag], nil
		}
		if len(r.tags) >= maxTags {
			clear(r.tags)
		}
		r.tags[tag] = found
		return err
	})
	return found, err
}

// Unpin lets the image be pruned, once no container has it either.
func (i *Image) Unpin() { i.runtime.images.unpin(i.image.Name()) }

// unpacked returns nil if the cell lacks the image, or some of it.
func (r *Runtime) unpacked(ctx context.Context, name string) (found *Image, _ error) {
	err := r.call(ctx, func(ctx context.Context, conn *connection) error {
		image, err := conn.GetImage(ctx, name)
		if err != nil {
			return ignoreNotFound(err)
		}
		if whole, err := image.IsUnpacked(ctx, conn.snapshotter); !whole {
			return ignoreNotFound(err)
		}
		spec, err := readConfig(ctx, image)
		if err != nil {
			return err
		}
		if here := platforms.DefaultSpec(); spec.Architecture != "" && !platforms.Only(here).Match(spec.Platform) {
			return fmt.Errorf("its image is for %s, and this cell is %s; build it for that",
				platforms.Format(spec.Platform), platforms.Format(here))
		}
		found = &Image{
			ImageConfig: spec.Config,
			runtime:     r,
			image:       image,
			layers:      identity.ChainID(spec.RootFS.DiffIDs).String(),
		}
		return nil
	})
	return found, err
}

// pullOnce pulls an image once, however many instances want it at the same time.
func (r *Runtime) pullOnce(ctx context.Context, access registry.Access, pullLock *semaphore.Weighted) (*Image, error) {
	if err := pullLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer pullLock.Release(1)
	image, err := r.unpacked(ctx, access.Name.String())
	if image != nil || err != nil {
		return image, err
	}
	if err := retry(ctx, func() error { return r.pull(ctx, access) }); err != nil {
		return nil, err
	}
	image, err = r.unpacked(ctx, access.Name.String())
	if image == nil && err == nil {
		err = errors.New("its image has no layers, or was removed as soon as it was pulled")
	}
	return image, err
}

// retry makes up to three attempts, unless the registry refuses the request.
func retry(ctx context.Context, try func() error) error {
	for pause := time.Second; ; pause *= 2 {
		err := try()
		if failure, ok := errors.AsType[*registry.Error](err); !ok || failure.Refused || pause > 2*time.Second {
			return err
		}
		if !wait.For(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

func (r *Runtime) pull(ctx context.Context, access registry.Access) error {
	ctx, conn, err := r.connect(ctx)
	if err != nil {
		return err
	}
	image, err := access.Open(ctx)
	if err != nil {
		return err
	}
	// Unlike the puller's own, this lease is given up even if ctx ends.
	ctx, endLease, err := lease(ctx, conn, 24*time.Hour)
	if err != nil {
		return err
	}
	defer endLease()
	_, err = conn.Pull(ctx, access.Name.String(), client.WithResolver(image.Resolver),
		client.WithMaxConcurrentDownloads(3),
		client.WithImageHandlerWrapper(detectMissingPlatform(conn.ContentStore())),
		client.WithPullUnpack, client.WithPullSnapshotter(conn.snapshotter))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoPlatform):
		return errNoPlatform
	}
	return image.Explain(err)
}

var errNoPlatform = errors.New("its image has no build for " + platforms.DefaultString())

// detectMissingPlatform tells two cases apart that containerd both reports as not found. If an index has been
// fetched, then what is missing is its entry for this platform, and not a part of the image.
func detectMissingPlatform(fetched content.InfoProvider) func(images.Handler) images.Handler {
	return func(next images.Handler) images.Handler {
		return images.HandlerFunc(func(ctx context.Context, part ocispec.Descriptor) ([]ocispec.Descriptor, error) {
			children, err := next.Handle(ctx, part)
			if errdefs.IsNotFound(err) && images.IsIndexType(part.MediaType) {
				if _, err := fetched.Info(ctx, part.Digest); err == nil {
					return nil, errNoPlatform
				}
			}
			return children, err
		})
	}
}

// lease keeps containerd from collecting what is being made, for at most so long.
func lease(ctx context.Context, conn *connection, longest time.Duration) (_ context.Context, end func(), _ error) {
	held, err := conn.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(longest))
	if err != nil {
		return nil, nil, err
	}
	return leases.WithLease(ctx, held.ID), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = conn.LeasesService().Delete(ctx, held)
	}, nil
}

// OnlyPort is the TCP port that the image exposes, or zero if it has none or several.
func (i *Image) OnlyPort() (only int32) {
	for exposed := range i.ExposedPorts {
		port, err := strconv.ParseUint(strings.TrimSuffix(exposed, "/tcp"), 10, 16)
		if err == nil && only != 0 {
			return 0
		} else if err == nil {
			only = int32(port)
		}
	}
	return only
}

// Signal is the one by which the image asks to be stopped.
func (i *Image) Signal() syscall.Signal {
	if own, err := signal.ParseSignal(i.StopSignal); err == nil && own > 0 && own <= 64 {
		return own
	}
	return syscall.SIGTERM
}

// LookupUser finds a user in the image. It returns nil for root.
func (i *Image) LookupUser(ctx context.Context, text string) (user *process.User, _ error) {
	if text == "" || text == "root" || text == "0" {
		return nil, nil
	}
	err := i.view(ctx, func(dir string) error {
		root, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		return process.Chroot(root, func() (err error) {
			user, _, err = process.LookupImageUser(text)
			return err
		})
	})
	return user, err
}

// CopyFolder copies one of the image's folders, with its owners and modes, and reports whether it has it.
func (i *Image) CopyFolder(ctx context.Context, folder, to string) (found bool, _ error) {
	err := i.view(ctx, func(dir string) error {
		from, err := continuity.RootPath(dir, folder)
		if err != nil {
			return err
		}
		if info, err := os.Lstat(from); err != nil || !info.IsDir() {
			return nil //nolint:nilerr // It has no such folder.
		}
		found = true
		return continuity.CopyDir(to, from, continuity.WithAllowXAttrErrors())
	})
	return found, err
}

// view mounts the image's files for do to read.
func (i *Image) view(ctx context.Context, do func(dir string) error) error {
	return i.runtime.call(ctx, func(ctx context.Context, conn *connection) error {
		ctx, endLease, err := lease(ctx, conn, time.Hour)
		if err != nil {
			return err
		}
		defer endLease()
		snapshots, key := conn.SnapshotService(conn.snapshotter), "view-"+rand.Text()
		mounts, err := snapshots.View(ctx, key, i.layers)
		if err != nil {
			return err
		}
		var own error
		err = mount.WithReadonlyTempMount(ctx, mounts, func(dir string) error {
			own = do(dir)
			return nil
		})
		return errors.Join(own, err, snapshots.Remove(ctx, key))
	})
}
