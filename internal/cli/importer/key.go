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
	at    position
	value string
	null  bool
	// children are a mapping's values by name, or a list's items.
	children []*key
	consumed bool
	// visited says that code has looked at the children, so each of them is consumed or noted on its own.
	visited bool
}

// buildKeys makes keys of compose-go's tree.
func (p *project) buildKeys(name string, path model.FieldPath, around position, value any) *key {
	k := &key{name: name, path: path, at: cmp.Or(p.positions[path], around)}
	switch value := value.(type) {
	case map[string]any:
		// What the file does not have here has come through extends.
		around = cmp.Or(p.positions[path.Key("extends")], k.at)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			k.children = append(k.children, p.buildKeys(name, path.Key(name), around, value[name]))
		}
	case []any:
		for i, item := range value {
			k.children = append(k.children, p.buildKeys(name, path.Index(i), k.at, item))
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
		k.visited = true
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
	k.visited = true
	return k.children
}

func (k *key) text() string {
	if k == nil {
		return ""
	}
	return k.value
}

// consume accounts for a key with all that is under it, and reports whether there is one.
func (k *key) consume() bool {
	if k != nil {
		k.consumed = true
	}
	return k != nil
}

// consumeEach consumes the children that have these names.
func (k *key) consumeEach(names ...string) {
	for _, name := range names {
		k.get(name).consume()
	}
}

// consumeIf consumes a key whose value asks for what belay does anyway.
func (k *key) consumeIf(values ...string) {
	if slices.Contains(values, k.text()) {
		k.consume()
	}
}

func (k *key) about(app string) noteTarget { return noteTarget{k.at, string(k.path), app} }

// noteUnconsumed adds a note for each part of a key that was not consumed.
func (im *importer) noteUnconsumed(k *key, app string) {
	switch {
	case k == nil || k.consumed:
	case k.visited:
		for _, child := range k.children {
			im.noteUnconsumed(child, app)
		}
	default:
		im.note(k.about(app), dropped+"%s", adviceOn(k.name))
	}
	k.consume()
}
