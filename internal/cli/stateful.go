package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/manifest"
)

// statefulLines gives what status shows of a stateful app beyond what it shows of any.
func statefulLines(status *apiv1.GetStatusResponse) []screen.Line {
	s := status.GetStateful()
	if s == nil {
		return nil
	}
	return slices.Concat(
		statusField("Kind", "", screen.Linef("%s", status.GetApp().GetKind())),
		statusField("Settled", "", screen.Line{yesNo(s.GetSettled())}),
		statusField("Owed hooks", "none", mapSlice(s.GetOwedHooks(), func(hook string) screen.Line {
			return screen.Line{screen.Yellow.Text(hook)}
		})...),
	)
}

// hookEffects says how a change that restarts no member reaches them, if a hook takes it there.
func hookEffects(change *apiv1.Change) string {
	before, after := change.GetBefore().GetSpec(), change.GetAfter().GetSpec()
	if before == nil || change.GetRestarts() > 0 || change.GetAfter().GetInstances() <= change.GetStarts() {
		return ""
	}
	applied, files := before.LiveFiles(), map[string][]string{}
	for path, digest := range after.LiveFiles() {
		if hook := after.GetFiles()[path].GetOnChange(); applied[path] != digest {
			files[hook] = append(files[hook], path)
		}
	}
	var words strings.Builder
	for _, hook := range slices.Sorted(maps.Keys(files)) {
		slices.Sort(files[hook])
		words.WriteString("; the hook " + hook + " applies " + firstFew(files[hook]))
	}
	return words.String()
}

// diffTexts gives the two texts that a plan compares. They are what the user wrote, unless that is the same
// and this version of belay compiles it differently.
func diffTexts(change *apiv1.Change) (before, after string) {
	a, b := change.GetBefore(), change.GetAfter()
	if manifest.Describe(a) == manifest.Describe(b) {
		return manifest.Format(a), manifest.Format(b)
	}
	return manifest.Describe(a), manifest.Describe(b)
}
