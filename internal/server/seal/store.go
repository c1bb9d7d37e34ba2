package seal

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// An event holds its own number, so all have one place.
var eventPlace = []byte("event")

func recordPlace(key state.Key) []byte { return fmt.Appendf(nil, "record %d %s", key.Kind, key.Name) }

func chunkPlace(c state.Chunk) []byte { return fmt.Appendf(nil, "chunk %d %s", c.Seq, c.Blob) }

// SealChunk returns a chunk as it is stored.
func (k *Key) SealChunk(c state.Chunk) state.Chunk {
	c.Value = k.Seal(chunkPlace(c), c.Value)
	return c
}

// OpenChunk returns the value of a stored chunk.
func (k *Key) OpenChunk(c state.Chunk) ([]byte, error) { return k.Open(chunkPlace(c), c.Value) }

// SealRows returns rows as they are stored. A deletion stays one.
func (k *Key) SealRows(rows []state.Row) []state.Row {
	sealed := make([]state.Row, len(rows))
	for i, row := range rows {
		sealed[i] = row
		if row.Value != nil {
			sealed[i].Value = k.Seal(recordPlace(row.Key), row.Value)
		}
	}
	return sealed
}

// SealEvents returns events as they are stored.
func (k *Key) SealEvents(events [][]byte) [][]byte {
	sealed := make([][]byte, len(events))
	for i, event := range events {
		sealed[i] = k.Seal(eventPlace, event)
	}
	return sealed
}

// OpenRow returns the value of a stored row.
func (k *Key) OpenRow(row state.Row) ([]byte, error) {
	value, err := k.Open(recordPlace(row.Key), row.Value)
	if err != nil {
		return nil, fmt.Errorf("record %q of kind %d is damaged: %w", row.Name, row.Kind, err)
	}
	return value, nil
}

// OpenRecord returns the record in a stored row.
func (k *Key) OpenRecord(row state.Row) (_ proto.Message, err error) {
	row.Value, err = k.OpenRow(row)
	if err != nil {
		return nil, err
	}
	return state.Decode(row)
}

// OpenEvent returns a stored event.
func (k *Key) OpenEvent(sealed []byte) (*model.Event, error) {
	value, err := k.Open(eventPlace, sealed)
	event := new(model.Event)
	return event, cmp.Or(err, proto.Unmarshal(value, event))
}

// Store returns a store that keeps its values in another, sealed.
func (k *Key) Store(inner state.Store) state.Store { return sealedStore{k, inner} }

type sealedStore struct {
	key   *Key
	inner state.Store
}

func (s sealedStore) Take(ctx context.Context, each func(state.Row) error) (state.Head, error) {
	return s.inner.Take(ctx, func(row state.Row) (err error) {
		row.Value, err = s.key.OpenRow(row)
		if err != nil {
			return err
		}
		return each(row)
	})
}

func (s sealedStore) Commit(ctx context.Context, batch state.Batch) error {
	batch.Rows, batch.Events = s.key.SealRows(batch.Rows), s.key.SealEvents(batch.Events)
	return s.inner.Commit(ctx, batch)
}

func (s sealedStore) Events(ctx context.Context, after uint64, limit int) ([][]byte, error) {
	events, err := s.inner.Events(ctx, after, limit)
	if err != nil {
		return nil, err
	}
	for i, sealed := range events {
		events[i], err = s.key.Open(eventPlace, sealed)
		if err != nil {
			return nil, fmt.Errorf("an event after %d is damaged: %w", after, err)
		}
	}
	return events, nil
}
