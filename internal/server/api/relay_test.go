package api

import (
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
)

func TestTheDoctorDoesNotRepeatTheNameOfASilentMachine(t *testing.T) {
	s := &service{relay: newRelay()}
	for l, forLogs := range map[line]string{
		cellLine("a"): "cell a is not connected",
		{"a", "r1"}:   "router a is not connected",
	} {
		if _, err := s.relay.ask(t.Context(), l, new(apiv1.Call)); err == nil || err.Error() != forLogs {
			t.Errorf("got %v, want %q", err, forLogs)
		}
		part := machinePart{new(apiv1.Examined), l}
		s.askVitals(t.Context(), part, nil)
		if want := "it is not connected"; part.Silence != want {
			t.Errorf("the doctor says %q of %s, want %q", part.Silence, l, want)
		}
	}
}
