package cluster

import (
	"errors"
	"net/http"
	"testing"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
)

func TestOnlyAFaultlessLoadIsClean(t *testing.T) {
	get := Result{ID: "1", Method: http.MethodGet, Answer: steer.Answer{App: "web"}}
	post := Result{ID: "2", Method: http.MethodPost, Answer: steer.Answer{App: "web"}}
	ran := func(app, id string) journal.Entry { return journal.Entry{Kind: journal.Request, App: app, ID: id} }

	for name, test := range map[string]struct {
		results []Result
		entries journal.Entries
		clean   bool
	}{
		"each ran once":          {[]Result{get, post}, journal.Entries{ran("web", "1"), ran("web", "2")}, true},
		"a GET ran twice":        {[]Result{get, post}, journal.Entries{ran("web", "1"), ran("web", "1")}, true},
		"another load's request": {[]Result{get, post}, journal.Entries{ran("shop", "3")}, true},
		"a POST ran twice":       {[]Result{get, post}, journal.Entries{ran("web", "2"), ran("web", "2")}, false},
		"another app ran one":    {[]Result{get, post}, journal.Entries{ran("shop", "1"), ran("web", "1")}, false},
		"another app answered":   {[]Result{get, {ID: "2", Answer: steer.Answer{App: "shop"}}}, nil, false},
		"one failed":             {[]Result{get, {ID: "2", Err: errors.New("status 502")}}, nil, false},
		"too few":                {[]Result{get}, journal.Entries{ran("web", "1")}, false},
	} {
		if verdict := judge("web", 2, test.results, test.entries); verdict.Clean() != test.clean {
			t.Errorf("%s: clean is %t: %s", name, verdict.Clean(), verdict)
		}
	}
}
