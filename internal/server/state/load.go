package state

import (
	"context"
	"fmt"
	"sync"
)

func (w *Writer) load(ctx context.Context) error {
	snapshot, err := readStore(ctx, w.store)
	if err != nil {
		return fmt.Errorf("load the state: %w", err)
	}
	if err := w.beginTerm(ctx, snapshot); err != nil {
		return fmt.Errorf("begin a term: %w", err)
	}
	w.publish(snapshot, nil)
	return nil
}

// readStore reads the store, and indexes the records on another core meanwhile.
func readStore(ctx context.Context, store Store) (*Snapshot, error) {
	const batchSize = 1024
	snapshot := newSnapshot()
	decoded := make(chan []Change, 4)
	var indexing sync.WaitGroup
	indexing.Go(func() {
		for records := range decoded {
			for _, record := range records {
				snapshot.set(record.Key, record.After)
			}
		}
	})
	var records []Change
	head, err := store.Take(ctx, func(row Row) error {
		record, err := Decode(row)
		if err != nil {
			return err
		}
		records = append(records, Change{Key: row.Key, After: record})
		if len(records) == batchSize {
			decoded <- records
			records = make([]Change, 0, batchSize)
		}
		return nil
	})
	decoded <- records
	close(decoded)
	indexing.Wait()
	snapshot.Head = head
	return snapshot, err
}
