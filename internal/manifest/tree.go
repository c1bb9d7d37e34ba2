package manifest

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/belay-run/belay/internal/core/model"
)

type shape int

const (
	nothing shape = iota
	scalar
	list
	mapping
)

func (s shape) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[s]
}

// node is a value with its aliases and merge keys resolved. A scalar has no type, only its written text.
type node struct {
	shape shape
	line  int
	text  string
	// children are a list's items, or a mapping's values in their written order.
	children []*node
	// key is what a mapping calls this value. Line is then the key's.
	key string
}

// parse yields the documents of a file that are neither empty nor malformed.
func (l *loader) parse(file, text string) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if problem := ScreenYAML(text); problem != nil {
			l.report(place{file, problem.Line}, problem.Cause, problem.Fix)
			return
		}
		adapted, restore := adapt(text)
		// Aliases stay references in a yaml.Node, so only the depth needs a bound while it is parsed.
		parser, err := yaml.NewLoader(strings.NewReader(adapted),
			yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
		t := &tree{loader: l, file: file, restore: restore}
		for err == nil && !l.stopped {
			var doc yaml.Node
			err = parser.Load(&doc)
			if err != nil || len(doc.Content) == 0 {
				continue
			}
			problems := len(l.problems)
			root := t.build(doc.Content[0], 1)
			if root.shape != nothing && len(l.problems) == problems && !yield(root) {
				return
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			problem := ExplainYAML(err, text)
			l.report(place{file, problem.Line}, problem.Cause, problem.Fix)
		}
	}
}

// ScreenYAML refuses what would cost the parser seconds or gigabytes even in a file of a fair size: it holds all
// of a [...] or {...} as tokens at once, and compares each %TAG with every other.
func ScreenYAML(text string) *Problem {
	if before, _, found := strings.Cut("\n"+text, "\n%TAG"); found {
		return &Problem{
			Line:  strings.Count(before, "\n") + 1,
			Cause: "manifests have no use for %TAG",
			Fix:   "remove the line",
		}
	}
	if strings.Count(text, ",")+strings.Count(text, ":")+strings.Count(text, "[")+strings.Count(text, "{") > maxValues {
		return &Problem{
			Cause: fmt.Sprintf("the file has more than %d commas, colons and opening brackets", maxValues),
			Fix:   "split it, or keep large data in the app's dir",
		}
	}
	return nil
}

// tree builds nodes from the parser's.
type tree struct {
	*loader
	file    string
	restore *strings.Replacer
}

// plainTags change nothing about how a value is read.
var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!merge"}

func (t *tree) build(from *yaml.Node, depth int) *node {
	n, at := &node{line: from.Line}, place{t.file, from.Line}
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	t.spend(at, 1, len(from.Value))
	if depth > maxDepth {
		t.stop(at, tooDeep, "check for an alias inside its own anchor")
	}
	if t.stopped {
		return n
	}
	if from.Tag == "!" || from.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, from.Tag) {
		t.report(at, "YAML reads "+model.Quote(from.Tag)+" as a tag", "put a value that starts with ! in quotes")
	}

	switch from.Kind {
	case yaml.SequenceNode:
		n.shape = list
		for _, item := range from.Content {
			if !t.stopped {
				n.children = append(n.children, t.build(item, depth+1))
			}
		}
	case yaml.MappingNode:
		n.shape, n.children = mapping, t.entries(from.Content, depth+1)
	default:
		n.text = t.restore.Replace(from.Value)
		if from.ShortTag() != "!!null" {
			n.shape = scalar
		}
		if from.Style == 0 {
			if problem := Lookalike(n.text); problem != nil {
				t.report(at, problem.Cause, problem.Fix)
			}
		}
	}
	return n
}

// entries reads a mapping's keys and values, which alternate in content.
func (t *tree) entries(content []*yaml.Node, depth int) []*node {
	var entries, merged []*node
	lines := map[string]int{}
	for pair := range slices.Chunk(content, 2) {
		key, value := t.build(pair[0], depth), t.build(pair[1], depth)
		at := place{t.file, key.line}
		switch first, twice := lines[key.text]; {
		case t.stopped:
			return nil
		case key.shape == list || key.shape == mapping:
			t.report(at, "a key is "+key.shape.String(),
				"put a value that starts with [ or { in quotes, and fill in any {{template}} first")
		case twice:
			t.report(at, fmt.Sprintf("%s is already set on line %d", model.Quote(key.text), first),
				"remove one, or put a line of --- between two apps")
		case pair[0].ShortTag() == "!!merge":
			merged = t.merged(at, value)
		default:
			value.key, value.line = key.text, key.line
			entries = append(entries, value)
		}
		lines[key.text] = key.line
	}
	for _, entry := range merged {
		if _, set := lines[entry.key]; !set {
			lines[entry.key] = entry.line
			entries = append(entries, entry)
		}
	}
	return entries
}

// merged returns the entries that a merge key brings in, those that win coming first.
func (t *tree) merged(at place, value *node) []*node {
	sources := []*node{value}
	if value.shape == list {
		sources = value.children
	}
	var entries []*node
	for _, source := range sources {
		if source.shape != mapping {
			t.report(at, "<< cannot merge "+source.shape.String(), "give it an alias of a mapping, or a list of those")
			return nil
		}
		entries = append(entries, source.children...)
	}
	return entries
}

// spend counts what aliases and variables can multiply.
func (l *loader) spend(at place, values, textBytes int) {
	const fix = "repeat less through aliases and variables, or apply fewer apps at once"
	l.values += values
	l.textBytes += textBytes
	switch {
	case l.stopped:
	case l.values > maxValues:
		l.stop(at, fmt.Sprintf("there are more than %d values", maxValues), fix)
	case l.textBytes > maxTextBytes:
		l.stop(at, "the values add up to more than "+model.FormatSize(maxTextBytes), fix)
	}
}
