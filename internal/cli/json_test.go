package cli

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const jsonPage = "docs/reference/json.md"

func TestEveryJSONFieldIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../" + jsonPage)
	if err != nil {
		t.Fatal(err)
	}
	rows := strings.Split(string(page), "\n")
	for object, shape := range map[string]reflect.Type{
		"App":             reflect.TypeFor[appJSON](),
		"Instance":        reflect.TypeFor[psJSON](),
		"Finding":         reflect.TypeFor[findingJSON](),
		"Status":          reflect.TypeFor[statusJSON](),
		"Revision":        reflect.TypeFor[revisionJSON](),
		"Crash":           reflect.TypeFor[crashJSON](),
		"Change":          reflect.TypeFor[changeJSON](),
		"Operation":       reflect.TypeFor[operationJSON](),
		"Cell":            reflect.TypeFor[cellJSON](),
		"Router":          reflect.TypeFor[routerJSON](),
		"Task":            reflect.TypeFor[taskJSON](),
		"Task's log line": reflect.TypeFor[taskLogJSON](),
		"Secret":          reflect.TypeFor[secretJSON](),
		"Old secret":      reflect.TypeFor[oldSecretJSON](),
		"Endpoint":        reflect.TypeFor[endpointJSON](),
		"Volume":          reflect.TypeFor[volumeJSON](),
		"Token":           reflect.TypeFor[tokenJSON](),
		"Actor":           reflect.TypeFor[actorJSON](),
		"Event":           reflect.TypeFor[eventJSON](),
		"Log line":        reflect.TypeFor[logJSON](),
		"Version":         reflect.TypeFor[versionJSON](),
	} {
		row := slices.IndexFunc(rows, func(row string) bool { return strings.HasPrefix(row, "| "+object+" |") })
		for _, field := range reflect.VisibleFields(shape) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !field.Anonymous && (row < 0 || !strings.Contains(rows[row], "`"+name+"`")) {
				t.Errorf("%s lacks the field %q of %s", jsonPage, name, object)
			}
		}
	}
}
