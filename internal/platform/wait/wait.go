// Package wait has the ways in which a goroutine sleeps: for a time, for a condition, or until another wakes it.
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

// Until polls a condition, with pauses that double up to longest. It reports whether that held before ctx ended.
func Until(ctx context.Context, longest time.Duration, holds func() bool) bool {
	for pause := time.Millisecond; !holds(); pause = min(2*pause, longest) {
		if !For(ctx, pause) {
			return false
		}
	}
	return true
}

// On sleeps until a channel is poked or closed. It reports whether that happened before ctx ended.
func On(ctx context.Context, wake <-chan struct{}) bool {
	select {
	case <-wake:
		return true
	case <-ctx.Done():
		return false
	}
}

// Poke wakes the reader of a channel whose capacity is one. It never blocks, and unread pokes merge into one.
func Poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
