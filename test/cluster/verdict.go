package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/belay-run/belay/test/app/journal"
)

// Verdict is the judgement of a load, from what its clients saw and what the instances journalled.
type Verdict struct {
	Requests, Least int
	// Each has a line for every request that failed, that reached another app, or that is a POST and ran twice.
	Failed, Misrouted, Repeated []string
}

// Clean reports whether enough requests were sent, and nothing went wrong with any.
func (v Verdict) Clean() bool {
	return v.Requests >= max(v.Least, 1) && len(v.Failed)+len(v.Misrouted)+len(v.Repeated) == 0
}

func (v Verdict) String() string {
	const shown = 5
	lines := []string{
		fmt.Sprintf("of %d requests (at least %d), %d failed, %d reached another app and %d POSTs ran twice",
			v.Requests, v.Least, len(v.Failed), len(v.Misrouted), len(v.Repeated)),
	}
	for _, faults := range [][]string{v.Failed, v.Misrouted, v.Repeated} {
		lines = append(lines, faults[:min(len(faults), shown)]...)
	}
	return strings.Join(lines, "\n")
}

func judge(app string, least int, results []Result, entries journal.Entries) Verdict {
	ranBy := map[string][]string{}
	for _, entry := range entries {
		if entry.Kind == journal.Request {
			ranBy[entry.ID] = append(ranBy[entry.ID], entry.App)
		}
	}
	v := Verdict{Requests: len(results), Least: least}
	for _, r := range results {
		name := fmt.Sprintf("%s %s, sent at %s", r.Method, r.ID, r.Sent.Format("15:04:05.000"))
		apps := ranBy[r.ID]
		if r.Method == http.MethodPost && len(apps) > 1 {
			v.Repeated = append(v.Repeated, fmt.Sprintf("%s, ran %d times", name, len(apps)))
		}
		if r.Err != nil {
			v.Failed = append(v.Failed, fmt.Sprintf("%s: %v", name, r.Err))
		} else {
			apps = append(apps, r.Answer.App)
		}
		if i := slices.IndexFunc(apps, func(other string) bool { return other != app }); i >= 0 {
			v.Misrouted = append(v.Misrouted, fmt.Sprintf("%s, reached %s", name, apps[i]))
		}
	}
	return v
}
