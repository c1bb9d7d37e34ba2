// Package wait has the two ways in which a loop sleeps: for a time, or until another goroutine wakes it.
package wait

import (
	"context"
	"time"
)

// For sleeps until the time has passed or ctx ends. It reports whether ctx is still live.
func For(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Poke wakes the reader of a channel whose capacity is one. It never blocks, and unread pokes merge into one.
func Poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
