package importer

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// toLabel makes a valid name of at most maxLength bytes, or else an empty one.
func toLabel(text string, maxLength int) string {
	if model.ValidateAppName(text) != nil {
		text = strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(text), "-"), "-")
	}
	return strings.TrimRight(text[:min(len(text), maxLength)], "-")
}

// unique returns name, with a number if it is taken.
func unique(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		suffix := "-" + strconv.Itoa(n)
		free = toLabel(name, model.MaxAppName-len(suffix)) + suffix
	}
	return free
}

// MaxName bounds Options.Name, which leaves each app half of its own name.
const MaxName = model.MaxAppName / 2

func (im *importer) setPrefix(name string) {
	name = toLabel(name, MaxName)
	if name != "" {
		im.prefix = name + "-"
	}
}

// appNames gives each of a file's names an app's. One that is valid already is not given to another.
func (im *importer) appNames(written []string) map[string]string {
	names := map[string]string{}
	taken := map[string]bool{}
	for _, name := range written {
		if model.ValidateAppName(im.prefix+name) == nil {
			names[name] = im.prefix + name
			taken[names[name]] = true
		}
	}
	for _, name := range written {
		if names[name] == "" {
			wanted := im.prefix + cmp.Or(toLabel(name, model.MaxAppName-len(im.prefix)), "app")
			names[name] = unique(wanted, func(name string) bool { return taken[name] })
			taken[names[name]] = true
		}
	}
	return names
}

func localRoute(app string) *model.Route { return &model.Route{Host: app + ".localhost"} }
