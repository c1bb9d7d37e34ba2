package state

import "context"

// Head says how far a store has come.
type Head struct {
	// History names the store, and is new after a restore. Within it, a [Position] names a commit.
	History string
	// Epoch rises each time that a writer takes the store over.
	Epoch uint64
	// Seq is the number of the last commit, and EventSeq that of the last event. Both rise by one.
	Seq      uint64
	EventSeq uint64
}

// Row is a record as it is stored. In a Batch, a nil Value deletes it.
type Row struct {
	Key
	Value []byte
}

// Batch is one commit as it is stored.
type Batch struct {
	From, To Head
	Rows     []Row
	// Events are numbered from From.EventSeq+1.
	Events [][]byte
	// DropEventsThrough is the newest event that the log no longer keeps.
	DropEventsThrough uint64
}

// Store keeps the state durably.
type Store interface {
	// Take begins a new epoch, which shuts out every earlier writer, and passes each row to each.
	Take(ctx context.Context, each func(Row) error) (Head, error)
	// Commit stores all of the batch or none, and syncs it, if the head is still batch.From.
	// After an error the batch may or may not have been stored.
	Commit(ctx context.Context, batch Batch) error
	// Events returns up to limit events in order, from the first kept one whose number is above after.
	Events(ctx context.Context, after uint64, limit int) ([][]byte, error)
}

// Chunk is a piece of a blob: a value that is too large for a record. Its Seq counts from zero.
type Chunk struct {
	Blob  string
	Seq   int32
	Value []byte
}

// Blobs keeps blobs durably, beside the state and outside its commits.
type Blobs interface {
	// PutChunk stores a new chunk, and syncs it.
	PutChunk(ctx context.Context, chunk Chunk) error
	// Chunk returns a chunk's value, or nil if there is none.
	Chunk(ctx context.Context, blob string, seq int32) ([]byte, error)
	// CountChunks says how many chunks a blob has.
	CountChunks(ctx context.Context, blob string) (int32, error)
	// ListBlobs names every blob that has a chunk.
	ListBlobs(ctx context.Context) ([]string, error)
	// RemoveBlob removes a blob's chunks, for as long as no writer has taken the store over since the head was its own.
	RemoveBlob(ctx context.Context, blob string, head Head) error
}
