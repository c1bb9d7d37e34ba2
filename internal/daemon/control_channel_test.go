package daemon

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/router"
)

func TestTheProtocolIsTheOneThatRunningSupervisorsSpeak(t *testing.T) {
	state, _ := json.Marshal(handoffState{Checkers: router.Checkers{"10.0.0.1": time.Second}})
	line, _ := json.Marshal(message{Kind: msgYielded, Version: "v", Error: "e", Handoff: state})
	kinds := []messageKind{
		msgStart, msgYield, msgResume, msgRetire, msgExited, msgTerminate, msgInterrupt,
		msgPrepared, msgReady, msgYielded, msgFailed,
	}
	for _, c := range []struct{ got, want string }{
		{string(line), `{"step":"yielded","version":"v","error":"e","legacy":{"checkers":{"10.0.0.1":1000000000}}}`},
		{fmt.Sprint(kinds), "[start yield resume retire exited terminate interrupt prepared ready yielded failed]"},
		{fmt.Sprint(socketsVariable, " ", controlName, " ", controlDescriptor), "BELAY_ANCHOR tie 3"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}
