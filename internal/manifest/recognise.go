package manifest

import (
	"io"
	"os"
	"regexp"
	"slices"
	"sync"
	"syscall"

	"github.com/belay-run/belay/internal/core/model"
)

// ownKeys has the keys that may stand at the top of an app's document.
var ownKeys = sync.OnceValue(func() map[string]bool {
	d, keys := new(document), map[string]bool{"version": true, "kind": true}
	for _, known := range []fields{d.appFields(&model.Manifest{Spec: new(model.Spec)}), d.statefulFields(nil)} {
		for key := range known {
			keys[key] = true
		}
	}
	return keys
})

var (
	kubeKeys = []string{"apiVersion", "data", "immutable", "items", "metadata", "spec", "status", "stringData", "type"}
	firstKey = regexp.MustCompile(`\A(?:[\s{]|[#%].*|---)*["']?(\w*)`)
)

// Recognise reports whether a file is a manifest, by its name and the outline of its documents. It need not be a
// valid one, and its variables need no values. One that cannot be read is not.
func Recognise(path string) bool {
	if !hasManifestName(path) {
		return false
	}
	text := smallText(path)
	// A folder may hold thousands of other such files, and parsing is slow.
	if key := firstKey.FindStringSubmatch(text)[1]; !ownKeys()[key] && !slices.Contains(kubeKeys, key) {
		return false
	}
	l, found := new(loader), false
	for root := range l.parse(path, text) {
		found = isOwn(root)
		if !found {
			break
		}
	}
	return found && len(l.problems) == 0
}

// smallText is empty for what could not be a manifest.
func smallText(path string) string {
	// It may be a link to anything.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if text, problem := Decode(data); err == nil && problem == nil {
		return text
	}
	return ""
}

func isOwn(root *node) bool {
	if !isKube(root) {
		has := func(key string) bool { return root.entry(key) != nil }
		// A name and an image alone are as likely to be a person and a picture.
		runs := has("command") ||
			has("image") && slices.ContainsFunc([]string{"kind", "instances", "routes", "env", "port"}, has)
		return has("name") && runs && !slices.ContainsFunc(root.children, func(n *node) bool {
			return !ownKeys()[n.key]
		})
	}
	kind := root.entry("kind").text
	if items := root.entry("items"); kind == "List" && items != nil {
		return len(items.children) > 0 && !slices.ContainsFunc(items.children, func(n *node) bool { return !isOwn(n) })
	}
	_, known := kubeKinds[kind]
	return known && root.entry("metadata") != nil
}
