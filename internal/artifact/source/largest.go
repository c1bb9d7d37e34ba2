package source

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// largest names the few paths that weigh the most. For a folder whose weight lies nearly all in one of its
// parts, it names that part.
func (t *Tree) largest(weigh func(entry) int64, format func(int64) string) string {
	const named = 3
	weights := map[string]int64{}
	for _, e := range t.entries {
		for i, c := range e.path {
			if c == '/' {
				weights[e.path[:i+1]] += weigh(e)
			}
		}
		if !e.kind.IsDir() {
			weights[e.path] = weigh(e)
		}
	}
	heaviestFirst := slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b))
	})
	var found []string
	for _, top := range heaviestFirst {
		if strings.Contains(strings.TrimSuffix(top, "/"), "/") {
			continue
		}
		path := top
		for _, part := range heaviestFirst {
			if weights[part]*10 < weights[top]*9 {
				break
			}
			if strings.HasSuffix(path, "/") && strings.HasPrefix(part, path) {
				path = part
			}
		}
		found = append(found, fmt.Sprintf("%q (%s)", path, format(weights[path])))
		if len(found) == named {
			break
		}
	}
	return english.WordSeries(found, "and")
}
