package control_test

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/control"
)

// This file lets a transcript give db a companion.

const companion = "db-zk"

// setCompanion takes its count, or nothing for db to use none.
func (s *script) setCompanion(count string) {
	stateful := s.manifest.Spec.Stateful
	stateful.Origin = "Database"
	stateful.Companion, s.companion = "", nil
	if count != "" {
		stateful.Companion = companion
		s.companion = clustertest.Manifest(companion, "member", s.number(count), "zk.test")
		s.companion.Spec.Stateful = &model.Stateful{
			Origin:     "Ensemble",
			PartOf:     "db",
			FixedCount: "it would lose its quorum",
		}
	}
}

func (s *script) performOnCompanion(words []string) {
	switch words[0] {
	case "scale":
		s.track(s.Scale(s.Ctx, companion, s.number(words[1])))
	case "delete":
		s.track(s.Delete(s.Ctx, companion, s.Snapshot().App(companion).Id))
	case "calm":
		for s.stepCompanion() {
			s.heartbeat()
		}
	default:
		s.T.Fatalf("unknown command %q", words)
	}
}

// stepCompanion lets one member turn ready or exit, if any has that to do.
func (s *script) stepCompanion() bool {
	for slot := range s.Snapshot().Slots(companion) {
		instance, condition := slot.OnVolume(), lifecycle.Ready
		if !instance.Assigned() || instance.ReadyAt != nil && !instance.Released {
			continue
		}
		if instance.Released {
			condition = lifecycle.Exited
		}
		s.Observe(instance.Cell, control.Observation{
			App:    companion,
			Index:  slot.Index,
			Report: lifecycle.Report{Instance: instance.Id, Condition: condition, PID: 1},
		})
		return true
	}
	return false
}

func (s *script) describeCompanion() {
	now := s.Snapshot()
	if app := now.App(companion); app != nil {
		var serving []string
		for slot := range now.Slots(companion) {
			if slot.Current.GetReady() {
				serving = append(serving, slot.Current.Cell)
			}
		}
		slices.Sort(serving)
		summary := companion + " serves on [" + strings.Join(serving, " ") + "]"
		s.printf("%s", strings.Join(append([]string{summary}, s.Waiting(now, app)...), "; "))
	}
}
