package sqlstore

import (
	"slices"
	"testing"

	"github.com/belay-run/belay/internal/server/state"
)

func TestOnlyThePresentWriterRemovesABlob(t *testing.T) {
	t.Parallel()
	restorableOnBoth(t, func(t *testing.T, store restorable, lead func()) {
		blobs := store.(state.Blobs)
		wantBlobs := func(want ...string) {
			t.Helper()
			got, err := blobs.ListBlobs(t.Context())
			slices.Sort(got)
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("it has %q, want %q: %v", got, want, err)
			}
		}
		must(t, blobs.PutChunk(t.Context(), state.Chunk{Blob: "replaced", Value: []byte("x")}))
		image := sample("key")
		image.Chunks = func(yield func(state.Chunk, error) bool) {
			for seq := range int32(2*removeBatch + 1) {
				_ = yield(state.Chunk{Blob: "a", Seq: seq, Value: []byte("x")}, nil) &&
					yield(state.Chunk{Blob: "b", Seq: seq, Value: []byte("x")}, nil)
			}
		}
		must(t, store.Restore(t.Context(), image, true))

		lead()
		var heads [2]state.Head
		for i := range heads {
			var err error
			heads[i], err = store.Take(t.Context(), func(state.Row) error { return nil })
			must(t, err)
		}
		must(t, blobs.RemoveBlob(t.Context(), "a", heads[0]))
		wantBlobs("a", "b")
		must(t, blobs.RemoveBlob(t.Context(), "a", heads[1]))
		wantBlobs("b")
	})
}
