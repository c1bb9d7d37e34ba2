package external_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
	"github.com/belay-run/belay/internal/platform/transcript"
)

// TestTranscripts replays testdata/*.txt. A line that starts with ">" holds commands, each of them a commit.
// The indented lines below it are the last one's answer and the slot that it leaves. Cell a's instance is
// also called a, and a tag is shown as its epoch and its index.
func TestTranscripts(t *testing.T) { transcript.Run(t, replay) }

func replay(t *testing.T, text string) string {
	var out strings.Builder
	x := &index{t: t}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		commands, ok := strings.CutPrefix(line, "> ")
		if !ok {
			continue
		}
		var notes []string
		for command := range strings.SplitSeq(commands, ";") {
			notes = x.commit(strings.Fields(command))
		}
		if len(notes) > 0 {
			fmt.Fprintf(&out, "  %s\n", strings.Join(notes, ", "))
		}
		fmt.Fprintf(&out, "  %s\n", x)
	}
	return out.String()
}

// index is one slot and its world.
type index struct {
	t *testing.T
	external.World
	slot           *diego.Slot
	fresh          bool
	others         int // The desired LRP's other instances that run.
	epochs         int
	listeningSince time.Time
	lastCall       map[string]time.Time
}

var key = &diego.ActualLRPKey{ProcessGuid: "web", Domain: "d"}

func (x *index) reset() {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	*x = index{t: x.t, slot: &diego.Slot{ProcessGuid: "web"}, listeningSince: now, lastCall: map[string]time.Time{}}
	x.World = external.World{
		Now:     now,
		Desired: &diego.DesiredLRP{Domain: "d", Instances: 1},
		NewID: func() string {
			x.epochs++
			return fmt.Sprint("e", x.epochs)
		},
		Fresh: func(domain string) bool { return x.fresh && domain == "d" },
		CellStatus: func(cell string) external.CellStatus {
			return external.StatusOf(x.lastCall[cell], x.listeningSince, x.Now)
		},
		CountRunning: func() int {
			if x.slot.Ordinary.GetState() == external.Running {
				return x.others + 1
			}
			return x.others
		},
	}
}

func (x *index) commit(words []string) (notes []string) {
	if words[0] == "new" {
		x.reset()
	}
	before := x.slot
	untouched := proto.CloneOf(x.slot)
	result, isCall := x.call(words)
	if isCall {
		x.slot = result.Slot
	} else {
		x.alter(words)
	}
	x.slot = external.Converge(x.World, x.slot)

	if !proto.Equal(before, untouched) {
		x.t.Errorf("%v changed a stored slot in place", words)
	}
	if external.Converge(x.World, x.slot) != x.slot {
		x.t.Errorf("after %v, a second convergence has more to do", words)
	}
	if result.Error != nil {
		notes = append(notes, result.Error.Type.String())
	}
	if strings.HasPrefix(words[0], "evacuate_") {
		notes = append(notes, map[bool]string{true: "keep", false: "do not keep"}[result.Keep])
	}
	if crash := x.slot.LastCrash; crash != nil && crash != before.LastCrash {
		notes = append(notes, fmt.Sprintf("crash %d is announced for %s",
			crash.CrashCount, crash.ActualLrpInstanceKey.InstanceGuid))
	}
	if x.slot == before {
		notes = append(notes, "nothing is written")
	}
	return notes
}

func (x *index) call(words []string) (external.Result, bool) {
	w := x.World
	s := x.slot
	name := words[min(1, len(words)-1)]
	who := &diego.ActualLRPInstanceKey{InstanceGuid: name, CellId: name}
	report := external.Report{
		Key:      key,
		Instance: who,
		NetInfo:  &diego.ActualLRPNetInfo{Address: name + ".1"},
		Routable: !slices.Contains(words, "unroutable"),
	}
	if slices.Contains(words, "moved") {
		report.NetInfo.Address = name + ".2"
	}
	rule := map[string]func() external.Result{
		"claim":             func() external.Result { return external.Claim(w, s, who) },
		"start":             func() external.Result { return external.Start(w, s, report) },
		"crash":             func() external.Result { return external.Crash(w, s, who, "exited") },
		"fail":              func() external.Result { return external.Fail(w, s, "no room") },
		"remove":            func() external.Result { return external.Remove(w, s, who) },
		"retire":            func() external.Result { return external.Retire(s) },
		"remove_evacuating": func() external.Result { return external.RemoveEvacuating(s, who) },
		"evacuate_claimed":  func() external.Result { return external.EvacuateClaimed(w, s, who) },
		"evacuate_crashed":  func() external.Result { return external.EvacuateCrashed(w, s, who, "exited") },
		"evacuate_stopped":  func() external.Result { return external.EvacuateStopped(s, who) },
		"evacuate_running":  func() external.Result { return external.EvacuateRunning(w, s, report) },
	}[words[0]]
	if rule == nil {
		return external.Result{}, false
	}
	x.lastCall[name] = x.Now
	return rule(), true
}

func (x *index) alter(words []string) {
	switch words[0] {
	case "new":
	case "recreate":
		x.Desired.UpdateStrategy = diego.DesiredLRP_RECREATE
	case "scale":
		x.Desired.Instances = int32(x.number(words[1]))
		if x.Desired.Instances == 0 {
			x.slot = external.Undesire(x.slot)
		}
	case "undesire":
		x.Desired = nil
		x.slot = external.Undesire(x.slot)
	case "others":
		x.others = x.number(words[1])
	case "fresh":
		x.fresh = true
	case "unplaced":
		x.slot = external.Unplaced(x.World, x.slot, "no room")
	case "belay":
		holds := map[string]external.Hold{
			"starting": external.HeldStarting,
			"crashed":  external.HeldCrashed,
			"running":  external.HeldRunning,
		}
		x.slot = external.Yield(x.slot)
		x.Hold = holds[words[1]]
	case "restart":
		x.listeningSince = x.Now
		x.lastCall = map[string]time.Time{}
	case "after": // Any further words are the cells that keep calling meanwhile.
		wait, err := time.ParseDuration(words[1])
		if err != nil {
			x.t.Fatal(err)
		}
		x.Now = x.Now.Add(wait)
		for _, cell := range words[2:] {
			x.lastCall[cell] = x.Now
		}
	case "crashloop": // Each crash comes as soon as the back-off allows.
		for range x.number(words[1]) {
			if x.slot.Due != 0 {
				x.commit([]string{"after", time.Unix(0, x.slot.Due).Sub(x.Now).String()})
			}
			x.commit([]string{"start", "a"})
			x.commit([]string{"crash", "a"})
		}
	default:
		x.t.Fatalf("unknown command %v", words)
	}
}

func (x *index) number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		x.t.Fatal(err)
	}
	return n
}

func (x *index) String() string {
	var parts []string
	for _, a := range []*diego.ActualLRP{x.slot.Ordinary, x.slot.Evacuating, x.slot.Suspect} {
		if a != nil {
			parts = append(parts, describe(a))
		}
	}
	if len(parts) == 0 {
		parts = append(parts, "no records")
	}
	if x.slot.Retired {
		parts = append(parts, "retired")
	}
	if x.slot.Due != 0 {
		parts = append(parts, fmt.Sprint("due in ", time.Unix(0, x.slot.Due).Sub(x.Now)))
	}
	if x.slot.ExtraIn != "" {
		parts = append(parts, "awaits a fresh domain")
	}
	return strings.Join(parts, " | ")
}

func describe(a *diego.ActualLRP) string {
	text := fmt.Sprintf("%s %s.%d %s", a.Presence, a.ModificationTag.Epoch, a.ModificationTag.Index, a.State)
	if cell := a.ActualLrpInstanceKey.CellId; cell != "" {
		text += " on " + cell
	}
	if address := a.ActualLrpNetInfo.Address; address != "" {
		text += " at " + address
	}
	if a.State == external.Running && !a.GetRoutable() {
		text += " unroutable"
	}
	if a.CrashCount > 0 {
		text += fmt.Sprint(" crashes=", a.CrashCount)
	}
	if a.PlacementError != "" {
		text += " (" + a.PlacementError + ")"
	}
	return strings.ToLower(text)
}
