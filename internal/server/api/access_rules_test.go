package api

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/core/model"
)

var (
	serviceHeading = regexp.MustCompile(`^### (\w+Service)\n`)
	callRow        = regexp.MustCompile("^\\| (`[^|]+`) \\| (\\w+) \\|")
)

func TestTheManualHasEachCallWithItsRole(t *testing.T) {
	want := map[string]string{}
	for procedure, rule := range rules {
		for _, role := range []struct {
			name   string
			access model.Access
		}{
			{"machine", model.Access_ACCESS_MACHINE}, {"admin", model.Access_ACCESS_ADMIN}, {"cell",
				model.Access_ACCESS_JOIN},
			{"deploy", model.Access_ACCESS_DEPLOY}, {"read", model.Access_ACCESS_READ},
		} {
			if slices.Contains(rule.roles, role.access) {
				want[strings.TrimPrefix(procedure, "/belay.api.v1.")] = role.name // The last is the least.
			}
		}
	}

	page, err := os.ReadFile("../../../docs/reference/api.md")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	service := ""
	for line := range strings.Lines(string(page)) {
		if heading := serviceHeading.FindStringSubmatch(line); heading != nil {
			service = heading[1] + "/"
		} else if strings.HasPrefix(line, "#") {
			service = ""
		}
		if row := callRow.FindStringSubmatch(line); row != nil {
			for name := range strings.SplitSeq(strings.ReplaceAll(row[1], "`", ""), ", ") {
				got[service+name] = row[2]
			}
		}
	}
	maps.DeleteFunc(got, func(name, _ string) bool { return !strings.Contains(name, "/") })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-the server +docs/reference/api.md:\n%s", diff)
	}
}
