package control_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/control"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata; review the diff")

// TestMemberTranscripts replays testdata/*.txt against the stateful app db on the cells a, b and c. A line
// that starts with ">" has commands, and the indented lines below it are what they leave.
func TestMemberTranscripts(t *testing.T) {
	replayAll(t, "testdata/*.txt", func(w *clustertest.World, transcript string) string {
		return (&script{World: w, silent: map[string]bool{}}).replay(transcript)
	})
}

func replayAll(t *testing.T, pattern string, replay func(*clustertest.World, string) string) {
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			clustertest.Run(t, func(w *clustertest.World) {
				want := string(clustertest.Must(os.ReadFile(path))(w))
				got := replay(w, want)
				if *update {
					w.OK(os.WriteFile(path, []byte(got), 0o644))
				} else if diff := gocmp.Diff(want, got); diff != "" {
					t.Errorf("-want +got (go test -update rewrites it):\n%s", diff)
				}
			})
		})
	}
}

type script struct {
	*clustertest.World
	out      strings.Builder
	manifest *model.Manifest
	// companion is applied along with db, if there is one.
	companion *model.Manifest
	silent    map[string]bool
	// ids numbers instances and volumes in the order in which they are shown.
	ids  map[string][]string
	open []uint64
}

func (s *script) replay(transcript string) string {
	s.ids = map[string][]string{}
	s.manifest = clustertest.Manifest("db", "member", 3, "db.test")
	s.manifest.Spec.Stateful = new(model.Stateful)
	s.manifest.Spec.Files = map[string]*model.File{}
	for _, cell := range []string{"a", "b", "c"} {
		s.AddCell(cell)
	}
	s.AddRouter("r")
	s.play(transcript, func(words []string) {
		s.perform(words)
		if !s.silent["r"] {
			s.Settle("r")
		}
	}, s.describe)
	return s.out.String()
}

// play copies a transcript to out, with what each line of commands leaves now in place of what it left before.
func (s *script) play(transcript string, perform func(words []string), describe func()) {
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		s.out.WriteString(line)
		if commands, ok := strings.CutPrefix(line, "> "); ok {
			for command := range strings.SplitSeq(commands, ";") {
				perform(strings.Fields(command))
			}
			describe()
		}
	}
}

func (s *script) printf(format string, args ...any) { fmt.Fprintf(&s.out, "  "+format+"\n", args...) }

func (s *script) track(id uint64, err error) {
	if err != nil {
		s.printf("refused: %s", s.renamed(err.Error()))
	} else if id != 0 && !slices.Contains(s.open, id) {
		s.open = append(s.open, id)
	}
}

func (s *script) number(word string) int32 {
	return int32(clustertest.Must(strconv.Atoi(word))(s.World))
}

var conditions = map[string]lifecycle.Condition{
	"ready":      lifecycle.Ready,
	"unready":    lifecycle.NotReady,
	"exit":       lifecycle.Exited,
	"timeout":    lifecycle.MissedStartTimeout,
	"reboot":     lifecycle.Interrupted,
	"port-taken": lifecycle.PortTaken,
	"not-live":   lifecycle.NotLive,
}

func (s *script) perform(words []string) {
	verb, args := words[0], words[1:]
	if condition, ok := conditions[verb]; ok {
		for _, index := range args {
			s.reportMember(s.number(index), condition, members.Report{})
		}
		return
	}
	switch verb {
	case "apply":
		for _, setting := range args {
			s.set(setting)
		}
		manifests := []*model.Manifest{proto.CloneOf(s.manifest)}
		if s.companion != nil {
			manifests = append(manifests, proto.CloneOf(s.companion))
		}
		changes, err := s.Apply(s.Ctx, manifests)
		s.track(slices.Concat(changes, []commands.Change{{}})[0].Operation, err)
		s.manifest.Instances = nil
	case "pass", "fail":
		s.end(s.number(args[0]), verb == "pass", strings.Join(args[1:], " "))
	case "busy":
		s.Busy = append(s.Busy, s.member(s.number(args[0])).Id)
	case "calm":
		s.settleMembers()
	case "scale":
		s.track(s.Scale(s.Ctx, "db", s.number(args[0])))
	case "restart":
		s.track(s.Restart(s.Ctx, "db", nil, false))
	case "restart-now":
		s.track(s.Restart(s.Ctx, "db", new(s.number(args[0])), true))
	case "rollback":
		s.track(s.Rollback(s.Ctx, "db", 0))
	case "delete":
		s.track(s.Delete(s.Ctx, "db", s.Snapshot().App("db").Id))
	case "pause", "resume":
		clustertest.Must(s.SetPaused(s.Ctx, "db", verb == "pause"))(s.World)
	case "companion":
		s.performOnCompanion(args)
	case "failover":
		s.Stop()
		s.Start()
	default:
		s.performOnCells(verb, args)
	}
}

func (s *script) performOnCells(verb string, args []string) {
	var volumes []string
	for _, arg := range args {
		if number, ok := strings.CutPrefix(arg, "v"); ok {
			volumes = append(volumes, s.ids["v"][s.number(number)-1])
		}
	}
	switch verb {
	case "drain":
		s.track(s.Drain(s.Ctx, args[0], slices.Contains(args, "allow"), volumes...))
	case "uncordon":
		s.track(s.Uncordon(s.Ctx, args[0]))
		s.heartbeat()
	case "forget":
		_, err := s.Forget(s.Ctx, args[0], volumes...)
		s.track(0, err)
	case "rm":
		s.track(0, s.RemoveVolume(s.Ctx, volumes[0]))
	case "has": // The cell lists exactly these volumes.
		inventory := new(control.Inventory)
		for _, id := range volumes {
			inventory.Volumes = append(inventory.Volumes, &model.Volume{Id: id, App: "db"})
		}
		s.Calls++
		s.OK(s.ReportCell(s.Ctx, s.Tokens[args[0]], "run", s.Calls, nil, inventory))
	case "silent", "heard":
		s.silent[args[0]] = verb == "silent"
		s.heartbeat()
	case "after":
		for range clustertest.Must(time.ParseDuration(args[0]))(s.World) / time.Second {
			time.Sleep(time.Second)
			synctest.Wait()
			s.heartbeat()
		}
	default:
		s.T.Fatalf("unknown command %q", verb)
	}
}

// set changes the manifest. A hook is written as hook=NAME:RUN_ON[:AFTER], and live=CONTENT is a file of the hook
// "load". So is second=CONTENT, which an empty content takes away.
func (s *script) set(setting string) {
	spec := s.manifest.Spec
	some := &model.Command{Shell: "ctl"}
	switch name, value, _ := strings.Cut(setting, "="); name {
	case "n":
		s.manifest.Instances = new(s.number(value))
	case "conf":
		spec.Files["conf"] = &model.File{Content: value}
	case "live":
		spec.Files["live"] = &model.File{Content: value, OnChange: "load"}
	case "second":
		spec.Files["second"] = (&model.File{Content: value, OnChange: "load"})
		if value == "" {
			delete(spec.Files, "second")
		}
	case "expose":
		spec.Stateful.ExposeMembers = value
	case "member_routes":
		spec.Stateful.MemberRoutes = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	case "volume_policy":
		spec.Stateful.RemoveVolumes = value == "remove"
	case "companion":
		s.setCompanion(value)
	case "hook":
		parts := strings.Split(strings.ToUpper(value)+":UNSPECIFIED", ":")
		if spec.Stateful.Hooks == nil {
			spec.Stateful.Hooks = map[string]*model.Hook{}
		}
		spec.Stateful.Hooks[strings.ToLower(parts[0])] = &model.Hook{
			Command: some,
			RunOn:   model.RunOn(model.RunOn_value["RUN_ON_"+parts[1]]),
			After:   model.Occasion(model.Occasion_value["OCCASION_"+parts[2]]),
		}
	case "may_stop":
		spec.Stateful.MayStop = some
	case "stop_order":
		spec.Stateful.StopOrder = some
	case "before_stop":
		spec.Stateful.BeforeStop = some
	case "before_remove":
		spec.Stateful.BeforeRemove = some
	case "no_scale_down":
		spec.Stateful.Origin, spec.Stateful.NoScaleDown = "RabbitmqCluster", "it has data"
	default:
		s.T.Fatalf("unknown setting %q", setting)
	}
}

func (s *script) heartbeat() {
	for cell := range s.Snapshot().Cells() {
		if !s.silent[cell.Name] {
			s.Calls++
			s.OK(s.ReportCell(s.Ctx, s.Tokens[cell.Name], "run", s.Calls, nil, nil))
		}
	}
	if !s.silent["r"] {
		s.Settle("r")
	}
}

func (s *script) member(index int32) *model.Instance {
	instance := s.Snapshot().Slot("db", index).OnVolume()
	if !instance.Assigned() {
		s.T.Fatalf("db/%d has no process after:\n%s", index, s.out.String())
	}
	return instance
}

func (s *script) reportMember(index int32, condition lifecycle.Condition, more members.Report) {
	instance := s.member(index)
	s.Observe(instance.Cell, control.Observation{
		App:    "db",
		Index:  index,
		Member: more,
		Report: lifecycle.Report{Instance: instance.Id, Condition: condition, PID: 1, Reason: "a reason"},
	})
}

func (s *script) end(index int32, passes bool, words string) {
	instance := s.member(index)
	attempt := instance.Membership.Attempt
	if !attempt.Running() {
		s.T.Fatalf("nothing runs beside db/%d after:\n%s", index, s.out.String())
	}
	more, condition := members.Report{Attempt: attempt.Id, Stdout: words, Output: []string{words}}, lifecycle.NotReady
	if !passes {
		more.Failure = "exited with code 1"
	}
	if instance.Ready {
		condition = lifecycle.Ready
	}
	s.reportMember(index, condition, more)
}

// settleMembers lets every member do what is asked of it, and prints what that was.
func (s *script) settleMembers() {
	var steps []string
	for busy := true; busy; {
		busy = false
		for slot := range s.Snapshot().Slots("db") {
			instance, step := s.Snapshot().Slot("db", slot.Index).OnVolume(), ""
			switch attempt := instance.GetMembership().GetAttempt(); {
			case !instance.Assigned() || s.silent[instance.Cell]:
				continue
			case instance.Released:
				step = "exit"
				s.reportMember(slot.Index, lifecycle.Exited, members.Report{})
			case attempt.Running():
				step = attempt.Name
				s.end(slot.Index, true, attempt.Env["BELAY_DUE"])
			case instance.ReadyAt == nil:
				step = "ready"
				s.reportMember(slot.Index, lifecycle.Ready, members.Report{})
			default:
				continue
			}
			s.heartbeat()
			busy = true
			steps = append(steps, fmt.Sprint(step, " ", slot.Index))
		}
	}
	s.printf("did: %s", cmp.Or(strings.Join(steps, ", "), "nothing"))
}

func (s *script) alias(prefix, id string) string {
	if !slices.Contains(s.ids[prefix], id) {
		s.ids[prefix] = append(s.ids[prefix], id)
	}
	return prefix + strconv.Itoa(slices.Index(s.ids[prefix], id)+1)
}

func (s *script) renamed(text string) string {
	for _, id := range s.ids["v"] {
		text = strings.ReplaceAll(text, id, s.alias("v", id))
	}
	return text
}

func (s *script) describe() {
	now := s.Snapshot()
	for slot := range now.Slots("db") {
		var parts []string
		for role, i := range slot.Instances() {
			words := fmt.Sprintf("%s %s rev%d %s", role.Word(), s.alias("i", i.Id), i.Revision, i.State.Word())
			if m := i.Membership; m != nil {
				words += " on " + i.Cell + ":" + s.alias("v", m.Volume)
			}
			for _, flag := range []struct {
				set  bool
				word string
			}{
				{i.Ready && role != model.Role_ROLE_RETIRING, "ROUTED"},
				{i.Released, "RELEASED"},
				{i.Membership.GetStandIn(), "STAND-IN"},
				{i.Membership.GetAttempt().Running(), "RUNS " + i.Membership.GetAttempt().GetName()},
			} {
				if flag.set {
					words += " " + flag.word
				}
			}
			parts = append(parts, words)
		}
		s.printf("%s: %s", slot.Name(), strings.Join(parts, " | "))
	}
	var idle []string
	for v := range now.Volumes() {
		if v.App == "db" && !now.Slot("db", v.Index).Uses(v.Id) {
			idle = append(idle,
				s.alias("v", v.Id)+" "+strings.ToLower(strings.TrimPrefix(v.State.String(), "VOLUME_STATE_")))
		}
	}
	slices.Sort(idle)
	if len(idle) > 0 {
		s.printf("volumes: %s", strings.Join(idle, ", "))
	}
	s.describeCompanion()
	s.describeApp()
}

func (s *script) describeApp() {
	now := s.Snapshot()
	app := now.App("db")
	var names []string
	for e := range now.EndpointsOf("db") {
		names = append(names, e.Name)
	}
	if slices.ContainsFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".internal") }) ||
		app == nil && len(names) > 0 {
		s.printf("endpoints: %s; %d routes", strings.Join(names, " "), len(app.GetRoutes()))
	}
	if app != nil {
		for _, sentence := range s.Waiting(now, app) {
			s.printf("waiting: %s", sentence)
		}
	}
	s.open = slices.DeleteFunc(s.open, func(id uint64) bool {
		op := now.Operation(id)
		if !op.Running() {
			s.printf("%s", strings.TrimSpace(fmt.Sprintf("the %s %s %s", op.Kind.Word(), op.State.Word(), op.Error)))
		}
		return !op.Running()
	})
}
