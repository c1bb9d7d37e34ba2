package tasks

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// This file has what becomes of tasks and jobs when the clock is set.

// If the clock is set back by no more than this, a job keeps its next time, so that it does not run twice for one
// of its times. A job that runs at least hourly would lose too many runs by waiting that long.
const (
	rareJobTolerance     = 3 * time.Hour
	frequentJobTolerance = 10 * time.Second
)

// KeepTimeLeft returns a task whose timeout is as far off as it was before the clock took a step to now.
func KeepTimeLeft(task *model.Task, step time.Duration, now time.Time) *model.Task {
	if task.State != Running || task.Timeout == nil || task.UpdatedAt.AsTime().Equal(now) {
		return task
	}
	task = proto.CloneOf(task)
	task.UpdatedAt = timestamppb.New(task.UpdatedAt.AsTime().Add(step))
	return task
}

// clampTimes moves to now the times from which a task's limits count, if they came from a clock that was ahead.
func clampTimes(task *model.Task, now time.Time) *model.Task {
	if !task.UpdatedAt.AsTime().After(now) {
		return task
	}
	task = proto.CloneOf(task)
	task.UpdatedAt = timestamppb.New(now)
	if task.CompletedAt.AsTime().After(now) {
		task.CompletedAt = task.UpdatedAt
	}
	return task
}

func createdAfter(task *model.Task, now time.Time) bool {
	return task.GetCreatedAt().AsTime().After(now)
}

// correctTiming repairs a job's timing if it came from a clock that was ahead.
func correctTiming(timing *model.Timing, now time.Time) {
	if createdAfter(timing.Last, now) { // No later run could take its place.
		timing.Last = proto.CloneOf(timing.Last)
		timing.Last.CreatedAt = timestamppb.New(now)
	}
	next := nextRun(timing.Schedule, now)
	if next == nil || !timing.Next.AsTime().After(next.AsTime()) {
		return
	}
	tolerance := rareJobTolerance
	if nextRun(timing.Schedule, next.AsTime()).AsTime().Sub(next.AsTime()) <= time.Hour {
		tolerance = frequentJobTolerance
	}
	if timing.Next.AsTime().After(nextRun(timing.Schedule, now.Add(tolerance)).AsTime()) {
		timing.Next = next
	}
}
