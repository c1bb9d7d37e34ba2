package cell

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/core/model"
)

// This file makes an image's HEALTHCHECK the ready check of an app whose manifest gives none.

// Docker's defaults.
const (
	healthcheckInterval = 30 * time.Second
	healthcheckTimeout  = 30 * time.Second
	healthcheckRetries  = 3
)

// loopbackCall finds where a check calls its own container, and on which port if it says.
var loopbackCall = regexp.MustCompile(`(?:\blocalhost|\b127\.0\.0\.1|\b0\.0\.0\.0|\[::1\])(?::([0-9]{1,5})\b)?`)

// healthcheckArgs is the command of an image's HEALTHCHECK, or nil if it has none that applies to a spec.
func healthcheckArgs(spec *model.Spec, image container.ImageConfig) []string {
	check := image.Healthcheck
	if !spec.HasV2Defaults() || spec.GetReady().GetCheck() != nil || spec.GetProgram() != nil {
		return nil
	}
	switch {
	case check == nil || len(check.Test) < 2:
		return nil
	case check.Test[0] == "CMD":
		return check.Test[1:]
	case check.Test[0] == "CMD-SHELL" && len(image.Shell) > 0:
		return slices.Concat(image.Shell, check.Test[1:])
	case check.Test[0] == "CMD-SHELL":
		return append([]string{"/bin/sh", "-c"}, check.Test[1:]...)
	default:
		return nil
	}
}

// imagePort is the port on which an image means its app to listen, or zero. One that exposes none may show it in its
// HEALTHCHECK, which would never pass if $PORT sent the app elsewhere.
func imagePort(spec *model.Spec, image *container.Image) int32 {
	call := loopbackCall.FindStringSubmatch(strings.Join(healthcheckArgs(spec, image.ImageConfig), " "))
	if len(image.ExposedPorts) > 0 || call == nil {
		return image.OnlyPort()
	}
	port, err := strconv.ParseUint(cmp.Or(imageEnvironment(image.ImageConfig)["PORT"], call[1]), 10, 16)
	if err != nil {
		return 0
	}
	return int32(port)
}

// useHealthcheck gives a saved state the image's check, if that applies. The image's timing counts where the manifest's
// is belay's default.
func (state *savedState) useHealthcheck(spec *model.Spec, image container.ImageConfig) {
	args := healthcheckArgs(spec, image)
	// A worker that runs from a web app's image would never pass that app's check.
	worker := spec.GetCommand() != nil && !state.AwaitPort && !state.Container.Listens
	if args == nil || worker && loopbackCall.MatchString(strings.Join(args, " ")) {
		return
	}
	command := new(model.Command)
	for _, arg := range args {
		command.Args = append(command.Args, model.Escape(arg))
	}

	check := image.Healthcheck
	defaults := model.WithDefaults(new(model.Spec))
	ready := &model.Probe{
		Check: &model.Probe_Command{Command: command},
		Every: unlessSet(spec.GetReady().GetEvery(), defaults.Ready.Every, cmp.Or(check.Interval, healthcheckInterval)),
		Timeout: unlessSet(spec.GetReady().GetTimeout(), defaults.Ready.Timeout,
			cmp.Or(check.Timeout, healthcheckTimeout)),
		Failures: spec.GetReady().GetFailures(),
	}
	if ready.Failures == defaults.Ready.Failures {
		ready.Failures = int32(min(cmp.Or(max(check.Retries, 0), healthcheckRetries), model.MaxFailures))
	}
	// That is how long Docker gives a container before it calls it unhealthy.
	allowed := min(check.StartPeriod, model.MaxDuration) + time.Duration(ready.Failures)*ready.Every.AsDuration()
	state.ImageStartTimeout = max(allowed, defaults.StartTimeout.AsDuration())
	state.Checks.Ready = ready
	state.ImageCheck = true
}

// startTimeout is how long after its start an instance must be ready.
func (state savedState) startTimeout() time.Duration {
	timeout := state.Checks.GetStartTimeout()
	if state.ImageStartTimeout != 0 && !state.Health.WasReady {
		timeout = unlessSet(timeout, model.WithDefaults(new(model.Spec)).StartTimeout, state.ImageStartTimeout)
	}
	return timeout.AsDuration()
}

// unlessSet is the image's duration, within a manifest's limits, unless the manifest's own is not the default.
func unlessSet(own, defaults *durationpb.Duration, image time.Duration) *durationpb.Duration {
	if !proto.Equal(own, defaults) {
		return own
	}
	return durationpb.New(min(max(image, model.MinDuration), model.MaxDuration))
}
