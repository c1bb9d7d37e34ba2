package importer

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// scanner reads Compose files before compose-go does. It enforces the limits and refuses remote files. It also records
// what compose-go forgets: the line of each key, and the keys that it throws away.
type scanner struct {
	*project
	// scope is that of the file being read.
	scope
	aliased map[*yaml.Node]bool
	// named lists the files that the one being read includes or extends.
	named []namedFile
	// definitions has the services of every file. The last is the one being read.
	definitions []*definition
	// fileValues counts the values of each file by its path, and sizes those with all that it names.
	fileValues, sizes map[string]int
	// merging counts the values of the given files so far, which compose-go checks again with each document.
	merging int
}

// role says why a file is read, which decides how much of it counts.
type role int

const (
	rootFile role = iota
	includedFile
	extendedFile
)

// resources are the top-level keys that an included file brings with it.
var resources = []string{"services", "jobs", "volumes", "networks", "secrets", "configs", "models", "include"}

func (s *scanner) file(f file, as role, in scope) error {
	if problem := yamldoc.ScreenYAML(f.text); problem != nil {
		return f.inputError(problem)
	}
	s.scope = in
	s.named = nil
	before := s.values
	if as == rootFile {
		s.charge(f.at(0), s.merging/checksPerValue, 0)
	}
	parser, err := yaml.NewLoader(strings.NewReader(f.text),
		yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	for err == nil && s.firstError == nil {
		var document yaml.Node
		err = parser.Load(&document)
		if err == nil && len(document.Content) > 0 {
			s.charge(f.at(document.Line), (s.values-before)/checksPerValue, 0)
			s.document(f, document.Content[0], as)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return f.inputError(yamldoc.ExplainYAML(err, f.text))
	}
	s.fileValues[f.path()] = s.values - before
	for _, named := range s.named {
		if s.firstError == nil {
			s.fail(s.scanNamed(named))
		}
	}
	if as == rootFile {
		s.merging += s.values - before
	}
	return s.firstError
}

func (s *scanner) document(f file, root *yaml.Node, as role) {
	s.files++
	if s.files > maxFiles {
		s.fail(f.at(0).inputError(fmt.Sprintf("there are more than %d Compose files or documents", maxFiles),
			"import them in groups"))
		return
	}
	if root.Kind != yaml.MappingNode {
		s.fail(f.at(root.Line).inputError("this is not a Compose file",
			`start it with "services:", or name a Procfile as such`))
		return
	}
	s.walk(f, root, nil, "", as)
	for pair := range slices.Chunk(root.Content, 2) {
		name := pair[0].Value
		about := noteTarget{position: f.at(pair[0].Line), key: string(model.FieldPath("").Key(name))}
		switch {
		case s.firstError != nil || as == extendedFile || slices.Contains(resources, name) ||
			name == "name" && as == rootFile:
		case name == "version":
			s.note(about, dropped+"Compose ignores it too")
		case name == "name":
			s.note(about, dropped+"Compose ignores an included file's too")
		case name == "kind" || name == "apiVersion":
			s.fail(about.inputError("this is a manifest, not a Compose file", "give it to `belay apply -f`"))
		case !s.isAliased(pair[1]):
			s.note(about, dropped+"%s", adviceOn(name))
		}
	}
}

// isAliased reports whether a value is used through an alias, and so counts there.
func (s *scanner) isAliased(n *yaml.Node) bool {
	return s.aliased[n] || slices.ContainsFunc(n.Content, s.isAliased)
}

// walk scans a value. Keys is the path to it, with "" for an item of a list.
func (s *scanner) walk(f file, n *yaml.Node, keys []string, path model.FieldPath, as role) {
	at := f.at(n.Line)
	if n.Kind == yaml.AliasNode {
		n = n.Alias
		s.aliased[n] = true
	}
	if len(keys) > maxDepth {
		s.fail(at.inputError(fmt.Sprintf("values are nested more than %d deep", maxDepth),
			"check for an alias inside its own anchor"))
	}
	if !s.charge(at, 1+len(n.Value)/bytesPerValue, len(n.Value)) {
		return
	}
	if len(keys) == 2 && (keys[0] == "services" || keys[0] == "jobs") {
		d := &definition{path: f.path(), name: keys[1], at: at, role: as}
		before := s.values
		s.definitions = append(s.definitions, d)
		defer func() { d.values = s.values - before }()
	}
	// A later file adds to a mapping, and replaces the rest.
	locate := func(path model.FieldPath, line int, value *yaml.Node) {
		if _, known := s.positions[path]; as != extendedFile && (!known || value.Kind != yaml.MappingNode) {
			s.positions[path] = f.at(line)
		}
	}
	switch n.Kind {
	case yaml.MappingNode:
		for _, entry := range s.entries(f, n, 0) {
			name := entry[0].Value
			locate(path.Key(name), entry[0].Line, entry[1])
			s.walk(f, entry[1], append(keys, name), path.Key(name), as)
		}
	case yaml.SequenceNode:
		for i, item := range n.Content {
			name, _, _ := strings.Cut(item.Value, "=")
			locate(path.Index(i), item.Line, item)
			locate(path.Key(name), item.Line, item)
			s.walk(f, item, append(keys, ""), path.Index(i), as)
		}
	default:
		s.scalar(n, keys, noteTarget{position: at, key: string(path)})
	}
	if len(keys) == 2 && keys[0] == "include" && as != extendedFile && s.firstError == nil {
		s.include(noteTarget{position: at, key: string(path)}, n)
	}
}

// entries returns a mapping's keys and values, with those that << brings in and that it does not have itself.
func (s *scanner) entries(f file, n *yaml.Node, depth int) [][]*yaml.Node {
	var own, merged [][]*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		at := f.at(key.Line)
		if first, twice := lines[key.Value]; twice && key.Kind == yaml.ScalarNode {
			s.fail(at.inputError(fmt.Sprintf("%s is already set on line %d", model.Quote(key.Value), first),
				"remove one"))
		}
		lines[key.Value] = key.Line
		if key.ShortTag() == "!!merge" {
			merged = s.merged(f, pair[1], depth+1)
		} else {
			own = append(own, pair)
		}
	}
	for _, pair := range merged {
		if _, set := lines[pair[0].Value]; !set {
			own = append(own, pair)
			lines[pair[0].Value] = pair[0].Line
		}
	}
	return own
}

func (s *scanner) merged(f file, n *yaml.Node, depth int) (entries [][]*yaml.Node) {
	if depth > maxDepth {
		s.fail(f.at(n.Line).inputError(fmt.Sprintf("merges are nested more than %d deep", maxDepth),
			"check for an alias inside its own anchor"))
	}
	switch {
	case !s.charge(f.at(n.Line), 1+len(n.Content)/2, 0):
	case n.Kind == yaml.AliasNode:
		s.aliased[n.Alias] = true
		entries = s.merged(f, n.Alias, depth)
	case n.Kind == yaml.MappingNode:
		entries = s.entries(f, n, depth)
	default:
		for _, item := range n.Content {
			entries = append(entries, s.merged(f, item, depth+1)...)
		}
	}
	return entries
}

var portRange = regexp.MustCompile(`(\d{1,5})-(\d{1,5})(/\w+)?$`)

// textKeys hold text for the app or for other tools. The rest hold names, paths and numbers that compose-go must
// understand.
var textKeys = []string{
	"environment", "command", "entrypoint", "test", "content", "labels", "annotations", "args", "options",
	"driver_opts", "extra_hosts",
}

func (s *scanner) scalar(n *yaml.Node, keys []string, about noteTarget) {
	if lookalike := yamldoc.Lookalike(n.Value); lookalike != nil && n.Style == 0 {
		s.note(about, "%s; it was kept as text, as Compose keeps it", lookalike.Cause)
	}
	if len(keys) > 3 && keys[len(keys)-2] == "environment" {
		s.noteTyped(n, about)
	}
	if !s.chargeVariables(about.position, n.Value) {
		return
	}
	// The second key is a service's own name. An extension counts where its alias is.
	below := keys[min(len(keys), 2):]
	isExtension := func(key string) bool { return strings.HasPrefix(key, "x-") }
	if strings.Contains(n.Value, "$") && !isExtension(keys[0]) && !slices.ContainsFunc(below, isExtension) {
		s.usedAsText[n.Value] = s.usedAsText[n.Value] || slices.ContainsFunc(below, func(key string) bool {
			return slices.Contains(textKeys, key)
		})
	}
	if keys[0] != "services" && keys[0] != "jobs" {
		return
	}
	switch strings.Join(below, ".") {
	case "ports.":
		if match := portRange.FindStringSubmatch(s.resolve(n.Value)); match != nil {
			first, _ := strconv.Atoi(match[1])
			end, _ := strconv.Atoi(match[2])
			s.charge(about.position, valuesPerPort*max(end-first, 0), 0)
		}
	case "extends", "extends.service":
		s.definitions[len(s.definitions)-1].base = s.resolve(n.Value)
	case "extends.file":
		path := s.localPath(about, n.Value)
		s.definitions[len(s.definitions)-1].basePath = path
		s.named = append(s.named, namedFile{
			path, extendedFile, scope{s.env, filepath.Dir(path), s.envFiles}, about.position,
		})
	}
}

// noteTyped names a variable whose text YAML changes, such as 1.10, 0123 or a date.
func (s *scanner) noteTyped(n *yaml.Node, about noteTarget) {
	var value any
	if n.Style == 0 && n.Decode(&value) == nil && value != nil && fmt.Sprint(value) != n.Value {
		s.note(about, "YAML reads %s as %v, and so does Compose; put it in quotes to keep it as it is written",
			n.Value, value)
	}
}

// resolvePath resolves a path that starts at folder.
func resolvePath(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}
