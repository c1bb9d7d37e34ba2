package control_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/control"
)

// TestReleaseAndJobTranscripts replays testdata/tasks/*.txt against several apps on the cells a and b. Unless
// they are told otherwise, instances turn ready at once, and tasks run until the transcript ends them.
func TestReleaseAndJobTranscripts(t *testing.T) {
	replayAll(t, "testdata/tasks/*.txt", func(w *world, transcript string) string {
		s := &stack{
			script: script{world: w, silent: map[string]bool{}, ids: map[string][]string{}},
			files:  map[string]*model.Manifest{},
		}
		return s.replay(transcript)
	})
}

type stack struct {
	script
	// files has what was last written for each app.
	files map[string]*model.Manifest
	// shown is the last that was printed of each app and task.
	shown map[string]string
}

func (s *stack) replay(transcript string) string {
	// Tasks are placed in the order of their IDs.
	ids := 0
	s.newID = func() string {
		ids++
		return fmt.Sprintf("id-%06d", ids)
	}
	s.stop()
	s.start()
	s.addCell("a")
	s.addCell("b")
	s.play(transcript, func(words []string) {
		s.perform(words[0], words[1:])
		s.live()
	}, s.describe)
	text := s.out.String()
	for _, id := range s.ids["t"] {
		text = strings.ReplaceAll(text, id, s.alias("t", id))
	}
	return text
}

// live has the cells that are heard report on their instances, until nothing changes.
func (s *stack) live() {
	for last := uint64(0); last != s.now().Head.Seq; {
		last = s.now().Head.Seq
		for cell := range s.now().Cells() {
			if !s.silent[cell.Name] {
				s.tell(cell.Name, s.sights(cell.Name)...)
				s.ok(s.ReportRan(s.ctx, s.machines[cell.Name], "run", s.now().Term(), nil))
			}
		}
	}
}

func (s *stack) sights(cell string) (seen []control.Observation) {
	for slot := range s.now().SlotsOn(cell) {
		for _, instance := range slot.Instances() {
			report := lifecycle.Report{Instance: instance.Id, Condition: lifecycle.Ready, PID: 1, Reason: "a reason"}
			if instance.Released || s.now().Revision(slot.App, instance.Revision).Spec.Env["V"] == "bad" {
				report.Condition = lifecycle.Exited
			} else if s.silent[slot.App] && !instance.Ready {
				report.Condition = lifecycle.NotReady
			}
			seen = append(seen, control.Observation{App: slot.App, Index: slot.Index, Report: report})
		}
	}
	return seen
}

func (s *stack) tell(cell string, seen ...control.Observation) {
	s.calls++
	s.ok(s.ReportCell(s.ctx, s.machines[cell], "run", s.calls, seen, nil))
}

func (s *stack) task(alias string) *model.Task {
	return s.now().Task(s.ids["t"][s.number(alias[1:])-1])
}

func (s *stack) perform(verb string, args []string) {
	switch verb {
	case "write":
		s.write(args[0], args[1:])
	case "apply":
		var manifests []*model.Manifest
		for _, name := range args {
			manifests = append(manifests, proto.CloneOf(s.files[name]))
		}
		changes, err := s.Apply(s.ctx, manifests)
		s.began(0, err)
		for _, change := range changes {
			s.began(change.Operation, nil)
		}
	case "exit":
		task, code := s.task(args[0]), s.number(args[1])
		s.tell(task.Cell, control.Observation{Report: lifecycle.Report{
			Instance:  task.Run,
			Condition: lifecycle.Exited,
			ExitCode:  &code,
			Reason:    fmt.Sprint("exited with code ", code),
			Output:    []string{"last words"},
		}})
	case "crash":
		c := s.now().Slot(args[0], 0).Current
		s.tell(c.Cell, control.Observation{
			App:    args[0],
			Report: lifecycle.Report{Instance: c.Id, Condition: lifecycle.Exited},
		})
	case "cancel":
		s.began(0, s.CancelTask(s.ctx, s.task(args[0]).Id))
	case "run":
		s.began(0, s.RunJob(s.ctx, fmt.Sprintf("manual-%06d", s.calls), args[0], args[1]))
	case "scale":
		s.began(s.Scale(s.ctx, args[0], s.number(args[1])))
	case "restart":
		s.began(s.Restart(s.ctx, args[0], nil, false))
	case "rollback":
		s.began(s.Rollback(s.ctx, args[0], s.number(args[1])))
	case "delete":
		s.began(s.ForceDelete(s.ctx, args[0], s.now().App(args[0]).Id))
	case "remove":
		s.began(s.Delete(s.ctx, args[0], ""))
	case "pause", "resume":
		must(s.SetPaused(s.ctx, args[0], verb == "pause"))(s.world)
	default:
		s.performOnCluster(verb, args)
	}
}

func (s *stack) performOnCluster(verb string, args []string) {
	switch verb {
	case "drain":
		s.began(s.Drain(s.ctx, args[0], true))
	case "uncordon":
		s.began(s.Uncordon(s.ctx, args[0]))
	case "forget":
		must(s.Forget(s.ctx, args[0]))(s.world)
	case "silent", "heard", "slow", "ready": // The last two are for an app's new instances.
		s.silent[args[0]] = verb == "silent" || verb == "slow"
	case "outage":
		s.stop()
		time.Sleep(must(time.ParseDuration(args[0]))(s.world))
		s.start()
	case "after":
		for range must(time.ParseDuration(args[0]))(s.world) / time.Second {
			time.Sleep(time.Second)
			synctest.Wait()
			s.live()
		}
	case "secret":
		_, _, err := s.SetSecret(s.ctx, args[0], []byte("value"))
		s.ok(err)
	case "rm":
		s.began(0, s.RemoveSecret(s.ctx, args[0]))
	case "stored":
		var endpoints []string
		for e := range s.now().Endpoints() {
			endpoints = append(endpoints, control.EndpointName(e))
		}
		s.printf("%d tasks, %d volumes, endpoints %v",
			len(slices.Collect(s.now().Tasks())), len(slices.Collect(s.now().Volumes())), endpoints)
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
}

// write changes an app's manifest. With v=bad its instances crash, and an empty value takes a setting away.
func (s *stack) write(name string, settings []string) {
	m := cmp.Or(s.files[name], manifest(name, "serve", 1))
	s.files[name] = m
	if m.Spec.Env == nil {
		m.Spec.Env = map[string]string{}
	}
	for _, setting := range settings {
		spec := m.Spec
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "v", "env":
			spec.Env[strings.ToUpper(key)] = value
		case "n":
			m.Instances = new(s.number(value))
		case "route":
			m.Routes = nil
			for text := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
				m.Routes = append(m.Routes, must(model.ParseRoute(text))(s.world))
			}
		case "port":
			spec.ExtraPorts = strings.Fields(value)
		case "memory":
			spec.Memory = must(model.ParseSize(value))(s.world)
		case "stateful":
			spec.Stateful = &model.Stateful{RemoveVolumes: value == "remove"}
		case "release":
			spec.Release, spec.ReleaseTimeout = &model.Command{Shell: "migrate"}, durationpb.New(30*time.Second)
		case "job":
			spec.Jobs = nil
			if value != "" {
				spec.Jobs = map[string]*model.Job{"j": {
					Schedule: strings.ReplaceAll(value, "_", " "),
					Command:  &model.Command{Shell: "report"},
					Timeout:  durationpb.New(30 * time.Second),
				}}
			}
		default:
			s.t.Fatalf("unknown setting %q", setting)
		}
	}
}

// describe prints the apps and tasks that have changed, and the operations that have ended.
func (s *stack) describe() {
	now, state := s.now(), map[string]string{}
	all := slices.SortedFunc(now.Tasks(), func(a, b *model.Task) int {
		return cmp.Or(a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime()), cmp.Compare(a.App, b.App),
			cmp.Compare(a.Revision, b.Revision))
	})
	for _, task := range all {
		outcome := task.State.Word()
		if tasks.Ended(task) {
			outcome = cmp.Or(task.Reason, "succeeded")
		}
		if task.Job != "" && task.Held != "" {
			outcome += ", and " + task.Held
		}
		if run := now.Run(task.Cell, task.Run); run.GetReleased() {
			outcome += "; STOPPING"
		}
		state["~"+s.alias("t", task.Id)] = fmt.Sprintf("%s, %s rev%d: %s", cmp.Or(task.Job, "release"), task.App,
			task.Revision, outcome)
	}
	for app := range now.Apps() {
		state[app.Name] = s.describeApp(app)
	}
	for _, name := range slices.Sorted(maps.Keys(state)) {
		if state[name] != s.shown[name] {
			s.printf("%s: %s", strings.TrimPrefix(name, "~"), state[name])
		}
	}
	s.shown = state
	s.open = slices.DeleteFunc(s.open, func(id uint64) bool {
		op := now.Operation(id)
		if !op.Running() {
			s.printf("%s", strings.TrimSpace(fmt.Sprintf("the %s of %s %s %s", op.Kind.Word(), op.App+op.Cell,
				op.State.Word(), strings.Join(append([]string{op.Error}, op.Output...), " | "))))
		}
		return !op.Running()
	})
}

func (s *stack) describeApp(app *model.App) string {
	now := s.now()
	var revisions []int32
	for slot := range now.Slots(app.Name) {
		for _, instance := range slot.Instances() {
			revisions = append(revisions, instance.Revision)
		}
	}
	text := fmt.Sprintf("wants rev%d, has %v", app.Revision, revisions)
	if timing := now.Timetable(app.Name).GetJobs()["j"]; timing != nil {
		text += "; j is due " + timing.Next.AsTime().Format("Jan 2 15:04:05")
		if timing.Last != nil {
			text += ", after " + s.alias("t", timing.Last.Id)
		}
	}
	return strings.Join(append([]string{text}, s.Waiting(now, app)...), "\n    waiting: ")
}

func TestAJobThatIsNotDueWritesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		m := manifest("web", "serve", 0)
		m.Spec.Jobs = map[string]*model.Job{
			"later": {Schedule: "@daily", Command: m.Spec.Command},
			"slow":  {Schedule: "@every 1s", Command: m.Spec.Command},
		}
		w.apply(m)
		w.pass(2*time.Second, "a")
		before := w.now().Head.Seq
		w.pass(2*time.Minute, "a")
		if w.now().Head.Seq != before || w.now().Load("a").Tasks != 1 {
			t.Errorf("there were %d commits, and there are %d tasks", w.now().Head.Seq-before, w.now().Load("a").Tasks)
		}
	})
}

func TestAFrequentJobKeepsFewResults(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		m := manifest("web", "serve", 0)
		m.Spec.Jobs = map[string]*model.Job{"often": {Schedule: "@every 1s", Command: m.Spec.Command}}
		w.apply(m)
		for range 25 {
			w.pass(time.Second, "a")
			for run := range w.now().RunsOn("a") {
				w.exit(w.now().Task(run.Task), 0)
			}
		}
		kept := slices.Collect(w.now().JobTasks("web", "often"))
		last := w.now().Timetable("web").Jobs["often"].Last
		if len(kept) != 10 || last.Id != kept[9].Id || !last.CompletedAt.AsTime().Equal(time.Now()) {
			t.Errorf("%d runs are kept, and the last is %v", len(kept), last)
		}
	})
}

func TestOneApplyHasFewReleases(t *testing.T) {
	inWorld(t, func(w *world) {
		var manifests []*model.Manifest
		for i := range 101 {
			m := manifest(fmt.Sprint("app-", i), "serve", 1)
			m.Spec.Release, manifests = m.Spec.Command, append(manifests, m)
		}
		_, err := w.Plan(w.ctx, manifests)
		w.refused(err, refusal.CodeInvalid, "apply at most 100")
		changes := must(w.Plan(w.ctx, manifests[1:]))(w)
		if len(changes[0].Releases) != 100 || len(slices.Collect(w.now().Tasks())) > 0 {
			t.Errorf("the plan waits for %v", changes[0].Releases)
		}
	})
}
