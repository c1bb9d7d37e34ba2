package certs

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// This file spaces out the orders of a host that keeps failing, so that they stay within Let's Encrypt's limits.

const (
	// Let's Encrypt allows an account five failed validations of a host, and forgets one every 12 minutes.
	allowedValidations = 5
	validationMemory   = 12 * time.Minute
	// It also bars a host after 1,152 in a row, and forgets one of those a day. Beyond this many failed orders, a
	// host stays at that pace whatever is applied.
	maxFastOrders = 200

	firstOrderPause      = time.Minute
	pauseAfterValidation = 20 * time.Minute
	maxOrderPause        = 24 * time.Hour
	// maxRetryAfter is over the week that Let's Encrypt's longest limits span.
	maxRetryAfter = 8 * 24 * time.Hour
)

// FailedOrder is the outcome of an order that brought no certificate.
type FailedOrder struct {
	Why string
	// Validations counts the challenges that the CA was asked to check.
	Validations int
	// RetryAfter is how long the CA has asked to be left alone, or zero.
	RetryAfter time.Duration
}

// datedInFuture reports whether a clock that was ahead gave the times of a host's failures.
func datedInFuture(c *model.Certificate, now time.Time) bool {
	return c.GetOrderFailures().GetLastAt().AsTime().Sub(now) > time.Minute
}

// failuresWith returns a host's failed orders if they count against an account, or else nil.
func failuresWith(c *model.Certificate, account string, now time.Time) *model.OrderFailures {
	if c.GetOrderFailures().GetAccount() != account || datedInFuture(c, now) {
		return nil
	}
	return c.GetOrderFailures()
}

// allowedAt is when the CA's limits leave room for an order with so many validations. For nil it is the zero time.
func allowedAt(f *model.OrderFailures, validations int) time.Time {
	if f == nil {
		return time.Time{}
	}
	room := f.ForgottenAt.AsTime().Add(-time.Duration(allowedValidations-validations) * validationMemory)
	return later(room, f.RetryAfter.AsTime())
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Challenges says which kinds an order may try. Each costs a validation, so it has both only while that leaves two
// more for an operator who fixes the cause and applies.
func (o OrderConfig) Challenges(c *model.Certificate, now time.Time) (http, tlsALPN bool) {
	switch {
	case !o.HTTP:
		return false, true
	case c.Failures < maxFastOrders && !now.Before(allowedAt(failuresWith(c, o.String(), now), 4)):
		return true, true
	default:
		// Most hosts can be reached on port 80, but not all.
		return c.Failures%5 != 4, c.Failures%5 == 4
	}
}

// recordFailure adds a failed order to a record, and sets the time of the next.
// The pause goes by how long the host has been failing and not by how often, so applies do not lengthen it.
func recordFailure(c *model.Certificate, with Account, failed FailedOrder, now time.Time) {
	before := failuresWith(c, with.String(), now)
	stamp := timestamppb.New(now)
	if c.Tried != with.String() {
		c.Failures = 0
	}
	forgotten := later(before.GetForgottenAt().AsTime(), now).Add(time.Duration(failed.Validations) * validationMemory)
	c.OrderFailures = &model.OrderFailures{
		Account:     with.String(),
		FirstAt:     cmp.Or(before.GetFirstAt(), stamp),
		LastAt:      stamp,
		ForgottenAt: timestamppb.New(forgotten),
	}
	if failed.RetryAfter > 0 {
		c.OrderFailures.RetryAfter = timestamppb.New(now.Add(min(failed.RetryAfter, maxRetryAfter)))
	}

	least := firstOrderPause
	if failed.Validations > 0 {
		least = pauseAfterValidation
	}
	pause := min(3*now.Sub(c.OrderFailures.FirstAt.AsTime()), maxOrderPause)
	if left := c.ExpiresAt.AsTime().Sub(now); c.Ca != "" && left > 0 {
		pause = min(pause, left/4) // A short-lived certificate must get several more tries.
	}
	c.Tried = with.String()
	c.Problem = failed.Why
	c.Failures++
	c.Challenge = nil
	c.RetryAt = timestamppb.New(later(now.Add(max(pause, least)), allowedAt(c.OrderFailures, 1)))
}

// expedite brings a host's next order forward as far as the CA's limits allow.
func expedite(c *model.Certificate, now time.Time) {
	switch at := allowedAt(failuresWith(c, c.OrderFailures.GetAccount(), now), 1); {
	case c.Failures >= maxFastOrders && c.RetryAt != nil:
	case at.After(now):
		c.Problem = cmp.Or(c.Problem, "its last orders failed, and the CA allows no other yet")
		c.RetryAt = timestamppb.New(at)
	default:
		c.Problem, c.RetryAt = "", nil
	}
}

// rateLimited reports whether a host's failures still take up some of the CA's limits.
func rateLimited(c *model.Certificate, now time.Time) bool {
	return now.Before(allowedAt(failuresWith(c, c.OrderFailures.GetAccount(), now), allowedValidations))
}
