package model

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

func TestWithDefaults(t *testing.T) {
	seconds := func(n int64) *durationpb.Duration { return &durationpb.Duration{Seconds: n} }
	given := &Spec{Live: &Probe{}, Tags: []string{"b", "a", "b"}, StopTimeout: seconds(0)}
	before := proto.CloneOf(given)
	want := &Spec{
		Ready:        &Probe{Every: seconds(2), Timeout: seconds(5), Failures: 1},
		Live:         &Probe{Every: seconds(10), Timeout: seconds(5), Failures: 3},
		Tags:         []string{"a", "b"},
		Strategy:     Strategy_STRATEGY_HANDOVER,
		Protocol:     Protocol_PROTOCOL_HTTP1,
		Defaults:     Defaults_DEFAULTS_V2,
		StartTimeout: seconds(60),
		DrainTimeout: seconds(60),
		StopTimeout:  seconds(0),
		OnCrash:      &CrashPolicy{Immediate: new(int32(2)), Backoff: seconds(30), MaxBackoff: seconds(960)},
	}
	if got := WithDefaults(given); !proto.Equal(got, want) || !proto.Equal(WithDefaults(got), want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !proto.Equal(given, before) {
		t.Errorf("the argument became %v", given)
	}
}

func TestDefaultBackoffYieldsToWhatIsGiven(t *testing.T) {
	for _, given := range []*CrashPolicy{
		{Backoff: durationpb.New(time.Hour)}, {MaxBackoff: durationpb.New(time.Second)},
	} {
		if got := WithDefaults(&Spec{OnCrash: given}).OnCrash; !proto.Equal(got.Backoff, got.MaxBackoff) {
			t.Errorf("%v became %v", given, got)
		}
	}
}
