// Package wait is how a loop rests until there is work: for a time, or until it is poked.
//
// It imports no other package of belay.
package wait

import (
	"context"
	"time"
)

// For lets a time pass, and reports whether ctx outlasted it.
func For(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Poke wakes the reader of a channel that has room for one. It never waits, and pokes that have not been read count as
// one.
func Poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
