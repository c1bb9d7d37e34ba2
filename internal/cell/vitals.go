package cell

import (
	"context"
	"os"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/runner/support"
	"github.com/belay-run/belay/internal/platform/vitals"
)

func (a *agent) answerVitals(ctx context.Context, s *answer, call *apiv1.VitalsCall) error {
	looked := make(chan *apiv1.Runners, 1)
	go func() { looked <- support.Look(ctx, a.containers) }()
	v := vitals.Collect(ctx, call, a.Dir)
	v.Runners = <-looked
	v.Runners.DropsRoot, v.Runners.RootMemberApps = dropsRoot(a.DefaultUser), a.rootMemberApps()
	v.Clock.Answered = timestamppb.Now()
	return s.send(&apiv1.AnswerRequest{Message: &apiv1.AnswerRequest_Vitals{Vitals: v}})
}

// dropsRoot reports whether this process is root, and a default user is someone else.
func dropsRoot(defaultUser string) bool {
	if defaultUser == "" || os.Geteuid() != 0 {
		return false
	}
	user, _, err := process.LookupUser(defaultUser)
	return err == nil && user != nil && user.UID != 0
}
