package certs

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

func TestNoRouterRedirectsUnlessAllHaveTheCertificate(t *testing.T) {
	now := time.Unix(1e9, 0)
	c := &model.Certificate{
		Chain:     []byte("a chain"),
		Ca:        "https://ca.test",
		ExpiresAt: timestamppb.New(now.Add(time.Hour)),
	}
	for i, step := range []struct {
		wanted, confirmed bool
		want              model.CertificateStage
	}{
		{true, true, stageServed},
		{true, false, stageServed},
		{true, true, stageRedirecting},
		{true, false, stageRedirecting},
		{false, true, stageServed},
		{false, false, stageServed},
		{false, true, stageUnused},
		{false, true, stageUnused},
	} {
		c = advance(c, step.wanted, step.confirmed, now)
		if c == nil || c.Stage != step.want {
			t.Fatalf("step %d: got %v, want the stage %v", i, c, step.want)
		}
	}
	if kept := advance(c, false, true, now.Add(time.Hour)); kept != nil {
		t.Errorf("it is kept after it has expired: %v", kept)
	}
}

func TestWhenAnOrderIsDue(t *testing.T) {
	account := Account{URL: "https://ca.test"}
	retry, renewal := time.Unix(1e9, 0), time.Unix(2e9, 0)
	now := retry.Add(-time.Minute)
	issued := &model.Certificate{Ca: account.URL, Tried: account.String(), RenewAt: timestamppb.New(renewal)}
	failed := &model.Certificate{Tried: account.String(), RetryAt: timestamppb.New(retry)}
	for name, c := range map[string]struct{ got, want time.Time }{
		"a new host":                {OrderTime(new(model.Certificate), account, now), time.Time{}},
		"an issued one":             {OrderTime(issued, account, now), renewal},
		"with another address":      {OrderTime(issued, Account{account.URL, "ops@example.com"}, now), renewal},
		"with no CA any more":       {OrderTime(issued, Account{}, now), renewal},
		"with another CA":           {OrderTime(issued, Account{URL: "https://other.test"}, now), time.Time{}},
		"a failed one":              {OrderTime(failed, account, now), retry},
		"after the flags are fixed": {OrderTime(failed, Account{account.URL, "ops@example.com"}, now), time.Time{}},
	} {
		if !c.got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
