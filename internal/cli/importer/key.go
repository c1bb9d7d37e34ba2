package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// key is a node of a Compose file. Code that carries a key over, or says why it does not, consumes it. The keys that
// are left get a note at the end, so an unknown key needs no code to be noticed. The methods accept nil, which stands
// for a key that the file does not have.
type key struct {
	name  string
	path  model.FieldPath
	at    place
	value string
	null  bool
	// children are a mapping's values by name, or a list's items.
	children []*key
	taken    bool
	// opened says that code has looked at the children, so each of them is consumed or noted on its own.
	opened bool
}

// outline makes keys of compose-go's tree.
func (p *project) outline(name string, path model.FieldPath, around place, value any) *key {
	k := &key{name: name, path: path, at: cmp.Or(p.places[path], around)}
	switch value := value.(type) {
	case map[string]any:
		// What the file does not have here has come through extends.
		around = cmp.Or(p.places[path.Key("extends")], k.at)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			k.children = append(k.children, p.outline(name, path.Key(name), around, value[name]))
		}
	case []any:
		for i, item := range value {
			k.children = append(k.children, p.outline(name, path.Index(i), k.at, item))
		}
	case nil:
		k.null = true
	default:
		k.value = fmt.Sprint(value)
	}
	return k
}

// get returns the key at a path of names, and marks the keys above it as visited.
func (k *key) get(names ...string) *key {
	for _, name := range names {
		if k == nil {
			return nil
		}
		k.opened = true
		i, found := slices.BinarySearchFunc(k.children, name, func(child *key, name string) int {
			return cmp.Compare(child.name, name)
		})
		if !found {
			return nil
		}
		k = k.children[i]
	}
	return k
}

// items marks a key as visited, and returns its children.
func (k *key) items() []*key {
	if k == nil {
		return nil
	}
	k.opened = true
	return k.children
}

func (k *key) text() string {
	if k == nil {
		return ""
	}
	return k.value
}

// take accounts for a key with all that is under it, and reports whether there is one.
func (k *key) take() bool {
	if k != nil {
		k.taken = true
	}
	return k != nil
}

// takeEach consumes the children that have these names.
func (k *key) takeEach(names ...string) {
	for _, name := range names {
		k.get(name).take()
	}
}

// takeIf consumes a key whose value asks for what belay does anyway.
func (k *key) takeIf(values ...string) {
	if slices.Contains(values, k.text()) {
		k.take()
	}
}

func (k *key) about(app string) subject { return subject{k.at, string(k.path), app} }

// leave adds a note for each part of a key that was not consumed.
func (j *job) leave(k *key, app string) {
	switch {
	case k == nil || k.taken:
	case k.opened:
		for _, child := range k.children {
			j.leave(child, app)
		}
	default:
		j.note(k.about(app), dropped+"%s", adviceOn(k.name))
	}
	k.take()
}
