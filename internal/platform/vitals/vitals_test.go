package vitals

import (
	"fmt"
	"net"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
)

func TestReservedPortsAreNotEphemeral(t *testing.T) {
	for reserved, want := range map[string]string{
		"": "100-200 ", "50-120,150,300": "121-149 151-200 ", "100-200": "", "190-250": "100-189 ",
	} {
		got := ""
		for _, r := range ephemeral("100\t200", reserved) {
			got += fmt.Sprintf("%d-%d ", r.First, r.Last)
		}
		if got != want {
			t.Errorf("less %q, they are %q, want %q", reserved, got, want)
		}
	}
}

func TestSkewLeavesOutTheTimeThatTheAnswerTook(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	skew := Skew(at(100), &apiv1.Clock{Asked: timestamppb.New(at(161)), Answered: timestamppb.New(at(171))}, at(112))
	if skew.Ahead.AsDuration() != time.Minute || skew.Doubt.AsDuration() != time.Second {
		t.Errorf("it is %v, want a minute give or take a second", skew)
	}
}

func TestARefusalFailsAProbeOnlyWhereAnInstanceShouldListen(t *testing.T) {
	open, err := net.Listen("tcp", "127.0.77.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer open.Close()
	closed := fmt.Sprint("127.0.77.2:", open.Addr().(*net.TCPAddr).Port)
	ran, unreached := runProbes(t.Context(), []*apiv1.Errand{
		{Address: open.Addr().String(), Instance: "a"}, {Address: closed}, {Address: closed, Instance: "b"},
	})
	if ran != 3 || len(unreached) != 1 || unreached[0].Errand.Instance != "b" ||
		unreached[0].Cause != "connection refused" {
		t.Errorf("of %d probes, these failed: %v", ran, unreached)
	}
}
