package certs

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

var testConfig = OrderConfig{Account: Account{URL: "https://ca.test"}, HTTP: true}

// failFor fails every order of a host for a time, with an apply at some interval unless that is zero. It checks Let's
// Encrypt's two limits on failed validations as the buckets that they are, and returns when the orders were made.
func failFor(
	t *testing.T, c *model.Certificate, began time.Time, length, applyEvery time.Duration,
) (orders []time.Duration) {
	const day = 24 * time.Hour
	hourly, consecutive := time.Hour, 1152*day
	for age := time.Duration(0); age < length; age += time.Minute {
		now := began.Add(age)
		hourly, consecutive = min(hourly+time.Minute, time.Hour), min(consecutive+time.Minute, 1152*day)
		if applyEvery > 0 && age%applyEvery == 0 {
			expedite(c, now)
		}
		if OrderTime(c, testConfig.Account, now).After(now) {
			continue
		}
		failed := FailedOrder{Why: "no such host", Validations: 1}
		if http, tlsALPN := testConfig.Challenges(c, now); http && tlsALPN {
			failed.Validations = 2
		}
		hourly -= time.Duration(failed.Validations) * 12 * time.Minute
		consecutive -= time.Duration(failed.Validations) * day
		if hourly < 0 || consecutive < 0 {
			t.Fatalf("order %d, after %s, is over a limit", len(orders)+1, age)
		}
		recordFailure(c, testConfig.Account, failed, now)
		orders = append(orders, age)
	}
	return orders
}

func TestAFailingHostBacksOffToADay(t *testing.T) {
	got := fmt.Sprint(failFor(t, new(model.Certificate), time.Unix(1e9, 0), 72*time.Hour, 0))
	if want := "[0s 20m0s 1h20m0s 5h20m0s 21h20m0s 45h20m0s 69h20m0s]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNoNumberOfAppliesTakesAHostOverTheLimits(t *testing.T) {
	orders := failFor(t, new(model.Certificate), time.Unix(1e9, 0), 30*24*time.Hour, time.Minute)
	for i, age := range orders[1:100] {
		if age-orders[i] > 12*time.Minute {
			t.Fatalf("the applies got no order between %s and %s", orders[i], age)
		}
	}
}

func TestAFailingRenewalIsTriedUntilTheEnd(t *testing.T) {
	began, life := time.Unix(1e9, 0), 8*time.Hour
	c := &model.Certificate{
		Ca:        testConfig.URL,
		RenewAt:   timestamppb.New(began),
		ExpiresAt: timestamppb.New(began.Add(life)),
	}
	if orders := failFor(t, c, began, life, 0); life-orders[len(orders)-1] > 20*time.Minute {
		t.Errorf("it was tried at %v", orders)
	}
}

func TestRetryAfterOutweighsAnApplyButNotAWrongClock(t *testing.T) {
	c, now := new(model.Certificate), time.Unix(1e9, 0)
	recordFailure(c, testConfig.Account, FailedOrder{Why: "too many", RetryAfter: 30 * time.Hour}, now)
	c = advance(c, false, true, now) // Its tls goes and comes back.
	expedite(c, now.Add(time.Hour))
	if wait := OrderTime(c, testConfig.Account, now).Sub(now); wait != 30*time.Hour || c.Problem != "too many" {
		t.Errorf("it waits %s, with the problem %q", wait, c.Problem)
	}
	if at := OrderTime(c, testConfig.Account, now.AddDate(0, -1, 0)); !at.IsZero() {
		t.Errorf("with the clock set back a month it waits until %s", at)
	}
}
