package container

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"golang.org/x/sync/semaphore"
)

// usedLabel is on an image, and changes whenever a container of it is removed. So containerd keeps the time of that.
const usedLabel = "belay/last-container"

// keptImages is how many unused images are kept at most, for a rollback or a job's next run.
const keptImages = 10

// imagePins knows the images that instances are about to run.
type imagePins struct {
	mu    sync.Mutex
	users map[string]*imageUsers
}

type imageUsers struct {
	count int
	// pulling is held during a pull.
	pulling *semaphore.Weighted
}

func (p *imagePins) pin(name string) (pulling *semaphore.Weighted) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users[name] == nil {
		p.users[name] = &imageUsers{pulling: semaphore.NewWeighted(1)}
	}
	p.users[name].count++
	return p.users[name].pulling
}

func (p *imagePins) unpin(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users[name].count--
	if p.users[name].count == 0 {
		delete(p.users, name)
	}
}

// PruneImages removes the cell's images that have been unused for longer than keep, or are too many, and names them.
func (r *Runtime) PruneImages(ctx context.Context, keep time.Duration) (removed []string, _ error) {
	err := r.call(ctx, func(ctx context.Context, conn *connection) error {
		// An image passes from its holders to a container, so none may come or go between the two listings.
		r.images.mu.Lock()
		defer r.images.mu.Unlock()
		all, err := conn.ImageService().List(ctx)
		if err != nil {
			return err
		}
		containers, err := conn.ContainerService().List(ctx)
		if err != nil {
			return err
		}
		used := map[string]bool{}
		for _, c := range containers {
			used[c.Image] = true
		}
		unused := slices.DeleteFunc(all, func(image images.Image) bool {
			return used[image.Name] || r.images.users[image.Name] != nil
		})
		for _, image := range expired(unused, time.Now().Add(-keep)) {
			failure := ignoreNotFound(conn.ImageService().Delete(ctx, image.Name))
			err = errors.Join(err, failure)
			if failure == nil {
				removed = append(removed, image.Name)
			}
		}
		return err
	})
	return removed, err
}

// expired picks among unused images.
func expired(unused []images.Image, before time.Time) []images.Image {
	slices.SortFunc(unused, func(a, b images.Image) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	for i, image := range unused {
		if i == keptImages || image.UpdatedAt.Before(before) {
			return unused[i:]
		}
	}
	return nil
}

func markUsed(ctx context.Context, conn *connection, image, container string) error {
	_, err := conn.ImageService().Update(ctx, images.Image{
		Name:   image,
		Labels: map[string]string{usedLabel: container},
	}, "labels."+usedLabel)
	return ignoreNotFound(err)
}
