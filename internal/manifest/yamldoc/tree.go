package yamldoc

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

// Shape is what sort of node one is.
type Shape int

// The shapes of a node.
const (
	Nothing Shape = iota
	Scalar
	List
	Mapping
)

func (s Shape) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[s]
}

// Node is a value with its aliases and merge keys resolved. A scalar has no type, only its written text.
type Node struct {
	Shape Shape
	Line  int
	// Raw is a scalar's text, before any variable is replaced.
	Raw string
	// Children are a list's items, or a mapping's values in their written order.
	Children []*Node
	// Key is what a mapping calls this value. Line is then the key's.
	Key string
}

// Entry returns a mapping's value for a key, or nil.
func (n *Node) Entry(key string) *Node {
	at := slices.IndexFunc(n.Children, func(child *Node) bool { return child.Key == key })
	if at < 0 || n.Shape != Mapping {
		return nil
	}
	return n.Children[at]
}

// Has reports whether a mapping has any of some keys.
func (n *Node) Has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return n.Entry(key) != nil })
}

// IsEmpty reports whether a value is absent, or asks for nothing.
func (n *Node) IsEmpty() bool {
	return n == nil || n.Shape == Nothing || n.Raw == "" && len(n.Children) == 0
}

// Parse yields the documents of a file that are neither empty nor malformed.
func (r *Reader) Parse(file, text string) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if problem := ScreenYAML(text); problem != nil {
			r.Add(file, problem)
			return
		}
		adapted, restore := Adapt(text)
		// Aliases stay references in a yaml.Node, so only the depth needs a bound while it is parsed.
		parser, err := yaml.NewLoader(strings.NewReader(adapted),
			yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
		b := &builder{Reader: r, file: file, restore: restore}
		for err == nil && !r.Stopped {
			var doc yaml.Node
			err = parser.Load(&doc)
			if err != nil || len(doc.Content) == 0 {
				continue
			}
			problems := len(r.Problems)
			root := b.build(doc.Content[0], 1)
			if root.Shape != Nothing && len(r.Problems) == problems && !yield(root) {
				return
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			r.Add(file, ExplainYAML(err, text))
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
	if strings.Count(text, ",")+strings.Count(text, ":")+strings.Count(text, "[")+strings.Count(text, "{") > MaxValues {
		return &Problem{
			Cause: fmt.Sprintf("the file has more than %d commas, colons and opening brackets", MaxValues),
			Fix:   "split it, or keep large data in the app's dir",
		}
	}
	return nil
}

// builder builds nodes from the parser's.
type builder struct {
	*Reader
	file    string
	restore *strings.Replacer
}

// plainTags change nothing about how a value is read.
var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!merge"}

func (b *builder) build(from *yaml.Node, depth int) *Node {
	n := &Node{Line: from.Line}
	at := Position{b.file, from.Line}
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	b.count(at, 1, len(from.Value))
	if depth > maxDepth {
		b.Stop(at, tooDeep, "check for an alias inside its own anchor")
	}
	if b.Stopped {
		return n
	}
	if from.Tag == "!" || from.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, from.Tag) {
		b.Report(at, "YAML reads "+model.Quote(from.Tag)+" as a tag", "put a value that starts with ! in quotes")
	}

	switch from.Kind {
	case yaml.SequenceNode:
		n.Shape = List
		for _, item := range from.Content {
			if !b.Stopped {
				n.Children = append(n.Children, b.build(item, depth+1))
			}
		}
	case yaml.MappingNode:
		n.Shape = Mapping
		n.Children = b.entries(from.Content, depth+1)
	default:
		n.Raw = b.restore.Replace(from.Value)
		if from.ShortTag() != "!!null" {
			n.Shape = Scalar
		}
		if from.Style == 0 {
			if problem := Lookalike(n.Raw); problem != nil {
				b.Report(at, problem.Cause, problem.Fix)
			}
		}
	}
	return n
}

// entries reads a mapping's keys and values, which alternate in content.
func (b *builder) entries(content []*yaml.Node, depth int) []*Node {
	var entries, merged []*Node
	lines := map[string]int{}
	for pair := range slices.Chunk(content, 2) {
		key, value := b.build(pair[0], depth), b.build(pair[1], depth)
		at := Position{b.file, key.Line}
		switch first, twice := lines[key.Raw]; {
		case b.Stopped:
			return nil
		case key.Shape == List || key.Shape == Mapping:
			b.Report(at, "a key is "+key.Shape.String(),
				"put a value that starts with [ or { in quotes, and fill in any {{template}} first")
		case twice:
			b.Report(at, fmt.Sprintf("%s is already set on line %d", model.Quote(key.Raw), first),
				"remove one, or put a line of --- between two apps")
		case pair[0].ShortTag() == "!!merge":
			merged = b.merged(at, value)
		default:
			value.Key = key.Raw
			value.Line = key.Line
			entries = append(entries, value)
		}
		lines[key.Raw] = key.Line
	}
	for _, entry := range merged {
		if _, set := lines[entry.Key]; !set {
			lines[entry.Key] = entry.Line
			entries = append(entries, entry)
		}
	}
	return entries
}

// merged returns the entries that a merge key brings in, those that win coming first.
func (b *builder) merged(at Position, value *Node) []*Node {
	sources := []*Node{value}
	if value.Shape == List {
		sources = value.Children
	}
	var entries []*Node
	for _, source := range sources {
		if source.Shape != Mapping {
			b.Report(at, "<< cannot merge "+source.Shape.String(), "give it an alias of a mapping, or a list of those")
			return nil
		}
		entries = append(entries, source.Children...)
	}
	return entries
}

// count enforces the limits on what aliases and variables can multiply.
func (r *Reader) count(at Position, values, textBytes int) {
	const fix = "repeat less through aliases and variables, or apply fewer apps at once"
	r.values += values
	r.textBytes += textBytes
	switch {
	case r.Stopped:
	case r.values > MaxValues:
		r.Stop(at, fmt.Sprintf("there are more than %d values", MaxValues), fix)
	case r.textBytes > maxTextBytes:
		r.Stop(at, "the values add up to more than "+model.FormatSize(maxTextBytes), fix)
	}
}
