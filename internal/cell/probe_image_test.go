package cell

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/core/model"
)

func TestAHealthchecksTimingCountsWhereTheManifestSetsNone(t *testing.T) {
	test := []string{"CMD-SHELL", "true"}
	slow := container.Healthcheck{
		Test:        test,
		Interval:    time.Minute,
		Timeout:     time.Second,
		StartPeriod: 5 * time.Minute,
		Retries:     5,
	}
	tuned := &model.Spec{
		Ready:        &model.Probe{Every: durationpb.New(time.Second), Failures: 2},
		StartTimeout: durationpb.New(time.Second),
	}
	for name, c := range map[string]struct {
		spec  *model.Spec
		check container.Healthcheck
		want  string
	}{
		"Docker's defaults": {model.WithDefaults(new(model.Spec)), container.Healthcheck{Test: test},
			"[bash -c true] 30s 30s 3 1m30s"},
		"the image's":    {model.WithDefaults(new(model.Spec)), slow, "[bash -c true] 1m0s 1s 5 10m0s"},
		"the manifest's": {model.WithDefaults(tuned), slow, "[bash -c true] 1s 1s 2 1s"},
		"an older revision": {model.WithDefaults(new(model.Spec)).Under(model.Defaults_DEFAULTS_UNSPECIFIED), slow,
			"[] 2s 5s 1 1m0s"},
	} {
		n := savedState{Checks: checksOf(c.spec)}
		n.useHealthcheck(c.spec, container.ImageConfig{Healthcheck: &c.check, Shell: []string{"bash", "-c"}})
		p := n.Checks.Ready
		got := fmt.Sprint(p.GetCommand().GetArgs(), p.Every.AsDuration(), p.Timeout.AsDuration(), p.Failures,
			n.startTimeout())
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestANewStartTimeoutReplacesThatOfTheHealthcheckUntilItIsRemoved(t *testing.T) {
	unset := model.WithDefaults(new(model.Spec))
	n := savedState{Checks: checksOf(unset)}
	n.useHealthcheck(unset, container.ImageConfig{Healthcheck: &container.Healthcheck{Test: []string{"CMD", "true"}}})
	n.Checks = n.Checks.withPolicy(model.WithDefaults(&model.Spec{StartTimeout: durationpb.New(time.Second)}))
	if got := n.startTimeout(); got != time.Second || n.Checks.GetReady().GetCommand() == nil {
		t.Errorf("the start timeout is %s, and the checks are %v", got, n.Checks)
	}
	n.Checks = n.Checks.withPolicy(unset)
	if got := n.startTimeout(); got != 90*time.Second {
		t.Errorf("the start timeout is %s, not the image's", got)
	}
}
