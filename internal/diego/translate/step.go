package translate

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// What a check gets if it does not say.
const (
	checkTimeoutMs  = 1000
	checkIntervalMs = 30_000
)

// step returns nil for no action.
func (t *translator) step(action *diego.Action) *model.Step {
	switch a := action.Kind().(type) {
	case *diego.RunAction:
		return &model.Step{Kind: &model.Step_Run{Run: t.run(a)}}
	case *diego.DownloadAction:
		return t.download(a)
	case *diego.UploadAction:
		return &model.Step{
			Kind: &model.Step_Upload{
				Upload: &model.UploadStep{Name: a.Artifact, From: a.From, Url: a.To, User: t.user(a.User)},
			},
		}
	case *diego.TimeoutAction:
		timeout := milliseconds(uint64(a.TimeoutMs), time.Duration(math.MaxInt64))
		return &model.Step{
			Kind: &model.Step_Timeout{Timeout: &model.TimeoutStep{Step: t.step(a.Action), Timeout: timeout}},
		}
	case *diego.EmitProgressAction:
		return &model.Step{Kind: &model.Step_Announce{Announce: &model.AnnounceStep{
			Step: t.step(a.Action), Start: a.StartMessage, Success: a.SuccessMessage, Failure: a.FailureMessagePrefix,
		}}}
	case *diego.TryAction:
		return &model.Step{Kind: &model.Step_Attempt{Attempt: t.step(a.Action)}}
	case *diego.SerialAction:
		return &model.Step{Kind: &model.Step_Serial{Serial: t.steps(a.Actions)}}
	case *diego.ParallelAction:
		return &model.Step{Kind: &model.Step_Parallel{Parallel: t.steps(a.Actions)}}
	case *diego.CodependentAction:
		return &model.Step{Kind: &model.Step_Codependent{Codependent: t.steps(a.Actions)}}
	}
	return nil
}

func (t *translator) steps(actions []*diego.Action) *model.Steps {
	steps := &model.Steps{}
	for _, action := range actions {
		steps.Steps = append(steps.Steps, t.step(action))
	}
	return steps
}

func (t *translator) run(a *diego.RunAction) *model.RunStep {
	t.noteUnenforced("volume_mounted_files", len(a.VolumeMountedFiles) > 0)
	run := &model.RunStep{
		Args:  slices.Concat([]string{a.Path}, a.Args),
		Dir:   a.Dir,
		Env:   t.environment(a.Env, nil),
		User:  t.user(a.User),
		Quiet: a.SuppressLogOutput,
	}
	if limits := a.ResourceLimits; limits != nil {
		run.MaxOpenFiles, run.MaxProcesses = limits.Nofile, limits.Nproc
	}
	return run
}

func (t *translator) download(a *diego.DownloadAction) *model.Step {
	return &model.Step{Kind: &model.Step_Download{Download: &model.DownloadStep{
		Name: a.Artifact, Url: a.From, To: a.To, CacheKey: a.CacheKey, User: t.user(a.User),
		ChecksumAlgorithm: strings.ToLower(a.ChecksumAlgorithm),
		// A checksum that was taken from an ETag keeps its quotes.
		Checksum: strings.ToLower(strings.Trim(a.ChecksumValue, `"`)),
	}}}
}

// downloads fetches a definition's dependencies through the cell's cache, and its exclusive layers past it.
func (t *translator) downloads(d diego.Definition) []*model.Step {
	var steps []*model.Step
	for _, dependency := range diego.Dependencies(d) {
		action := dependency.Download(d.GetLegacyDownloadUser())
		action.CacheKey = cmp.Or(action.CacheKey, action.From)
		steps = append(steps, t.download(action))
	}
	for _, action := range diego.ExclusiveDownloads(d) {
		action.CacheKey = ""
		steps = append(steps, t.download(action))
	}
	return steps
}

// serial runs steps in their order, since a later archive may unpack over an earlier one.
func serial(steps []*model.Step) *model.Step {
	switch len(steps) {
	case 0:
		return nil
	case 1:
		return steps[0]
	}
	return &model.Step{Kind: &model.Step_Serial{Serial: &model.Steps{Steps: steps}}}
}

func (t *translator) checks(checks []*diego.Check) []*model.Check {
	var all []*model.Check
	for _, c := range checks {
		http, tcp := c.GetHttpCheck(), c.GetTcpCheck()
		timeout := cmp.Or(http.GetRequestTimeoutMs(), tcp.GetConnectTimeoutMs(), checkTimeoutMs)
		interval := cmp.Or(http.GetIntervalMs(), tcp.GetIntervalMs(), checkIntervalMs)
		check := &model.Check{
			Port:    t.ports.name(c.Port()),
			Timeout: milliseconds(timeout, model.MaxDuration),
			Every:   milliseconds(max(interval, uint64(model.MinDuration.Milliseconds())), model.MaxDuration),
		}
		if http != nil {
			check.Http = "/" + strings.TrimPrefix(http.Path, "/")
		}
		all = append(all, check)
	}
	return all
}
