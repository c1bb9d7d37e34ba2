package uploads

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/server/state"
)

const collectInterval = 5 * time.Minute

// KeepCollecting collects at once, for what the last leader left, and then until ctx ends.
func (s *Store) KeepCollecting(ctx context.Context) {
	tick := time.NewTicker(collectInterval)
	defer tick.Stop()
	for {
		if err := s.Collect(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot remove unused sources just now", "error", err)
		}
		select {
		case <-tick.C:
		case <-s.garbage:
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

// chooseUnused lists the blobs, then leaves out those in use, and only then those with a record. An upload queues the
// command for its record before it stops using its blob, so that command runs before the one here.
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
	// The head is read in the same command, since only the writer knows that no other blob has a record.
	head, err := state.Ask(ctx, s.writer, func(tx *state.Tx) (state.Head, error) {
		kept := removeExpired(tx)
		blobs = slices.DeleteFunc(blobs, func(blob string) bool { return kept[blob] })
		return tx.Head, nil
	})
	if err != nil {
		return nil, state.Head{}, err
	}
	return blobs, head, nil
}

// removeExpired removes the records of uploads that no app has needed for the grace period, and returns the blobs of
// the others. It runs as a command, like an apply, so an apply finds either a record that stays or none.
func removeExpired(tx *state.Tx) (kept map[string]bool) {
	neededBy := map[string][]string{}
	for app, source := range tx.Sources() {
		neededBy[source.Digest] = append(neededBy[source.Digest], app)
	}
	kept = map[string]bool{}
	for _, upload := range slices.Collect(tx.Uploads()) {
		upload = expireClaims(upload, neededBy[upload.Digest], tx.Now)
		if len(upload.Claims) == 0 {
			tx.Delete(upload)
			continue
		}
		tx.Put(upload)
		kept[upload.Blob] = true
	}
	return kept
}
