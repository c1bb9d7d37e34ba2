package uploads

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/server/state"
)

const collectEvery = 5 * time.Minute

func (s *Store) noteLitter() { wait.Poke(s.litter) }

// KeepCollecting collects at once, for what the last leader left, and then until ctx ends.
func (s *Store) KeepCollecting(ctx context.Context) {
	tick := time.NewTicker(collectEvery)
	defer tick.Stop()
	for {
		if err := s.Collect(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot remove unused sources just now", "error", err)
		}
		select {
		case <-tick.C:
		case <-s.litter:
		case <-ctx.Done():
			return
		}
	}
}

// Collect removes the records that nothing needs, and the blobs that have no record.
func (s *Store) Collect(ctx context.Context) error {
	unused, head, err := s.chooseUnused(ctx)
	if err != nil {
		return err
	}
	for _, blob := range unused {
		if err := s.blobs.RemoveBlob(ctx, blob, head); err != nil {
			return err
		}
	}
	return nil
}

// chooseUnused depends on its order. A listed blob that nobody uses afterwards has had its command queued, if it
// will ever have one, and the collection's command runs after that one.
func (s *Store) chooseUnused(ctx context.Context) ([]string, state.Head, error) {
	s.choosing.Lock()
	defer s.choosing.Unlock()
	blobs, err := s.blobs.ListBlobs(ctx)
	if err != nil || len(blobs) == 0 && s.writer.Snapshot().Count(state.KindUpload) == 0 {
		return nil, state.Head{}, err
	}
	s.mu.Lock()
	blobs = slices.DeleteFunc(blobs, func(blob string) bool { return s.users[blob] > 0 })
	s.mu.Unlock()
	kept, err := s.control.CollectUploads(ctx)
	if err != nil {
		return nil, state.Head{}, err
	}
	return slices.DeleteFunc(blobs, func(blob string) bool { return kept.Blobs[blob] }), kept.Head, nil
}
