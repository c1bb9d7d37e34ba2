package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/manifest/schema"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

const schemaFile = repository + "/packaging/manifest.schema.json"

func TestTheSchemasCopyIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile(schemaFile, Schema(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if readFile(t, schemaFile) != string(Schema()) {
		t.Error("it is not; run go test ./internal/manifest -update")
	}
}

var validator = sync.OnceValue(func() *jsonschema.Schema {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	compiler := jsonschema.NewCompiler()
	if err := errors.Join(err, compiler.AddResource("schema.json", document)); err != nil {
		panic(err)
	}
	return compiler.MustCompile("schema.json")
})

// checkSchema validates each document of a text, as an editor would.
func checkSchema(text string) error {
	text, problem := yamldoc.Decode([]byte(text))
	if problem != nil {
		return errors.New(problem.Cause)
	}
	text, restore := yamldoc.Adapt(text)
	documents, err := yaml.NewLoader(strings.NewReader(text))
	for err == nil {
		var document yaml.Node
		err = documents.Load(&document)
		if err == nil && len(document.Content) > 0 {
			err = validator().Validate(typed(document.Content[0], restore))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// typed gives a node the types of JSON.
func typed(n *yaml.Node, restore *strings.Replacer) any {
	var number float64
	switch {
	case n.Kind == yaml.AliasNode:
		return typed(n.Alias, restore)
	case n.Kind == yaml.SequenceNode:
		items := []any{}
		for _, item := range n.Content {
			items = append(items, typed(item, restore))
		}
		return items
	case n.Kind == yaml.MappingNode:
		return typedMapping(n, restore)
	case n.ShortTag() == "!!null":
		return nil
	case n.ShortTag() == "!!bool":
		return strings.EqualFold(n.Value, "true")
	case (n.ShortTag() == "!!int" || n.ShortTag() == "!!float") && n.Decode(&number) == nil && number-number == 0:
		return number
	default:
		return restore.Replace(n.Value)
	}
}

func typedMapping(n *yaml.Node, restore *strings.Replacer) map[string]any {
	entries, own := map[string]any{}, map[string]any{}
	for pair := range slices.Chunk(n.Content, 2) {
		value := typed(pair[1], restore)
		if pair[0].ShortTag() != "!!merge" {
			own[restore.Replace(pair[0].Value)] = value
			continue
		}
		sources, several := value.([]any)
		if !several {
			sources = []any{value}
		}
		for _, source := range slices.Backward(sources) {
			maps.Copy(entries, source.(map[string]any))
		}
	}
	maps.Copy(entries, own)
	return entries
}

// eachField calls visit for every schema below a kind's, with a document that has a value in that place.
func eachField(visit func(path string, s *schema.Schema, document func(value string) string)) {
	var walk func(path string, s *schema.Schema, document func(string) string)
	walk = func(path string, s *schema.Schema, document func(string) string) {
		visit(path, s, document)
		for _, choice := range s.AnyOf {
			walk(path, choice, document)
		}
		if s.Items != nil && s.Items.Others != nil {
			walk(path+"[]", s.Items, func(value string) string { return document("[" + value + "]") })
		}
		within := maps.Clone(s.Properties)
		if each, ok := s.Others.(*schema.Schema); ok {
			within = schema.Properties{"entry": each}
		}
		for name, field := range within {
			if name != "kind" && name != "apiVersion" {
				walk(path+"."+name, field, func(value string) string {
					return document("{" + name + ": " + value + "}")
				})
			}
		}
	}
	for kind, s := range documentSchema().Definitions {
		header := "{kind: " + kind + ", "
		if version := kinds.All.Find(kind).APIVersion; !slices.Contains(ownKinds, kind) {
			header += "apiVersion: '" + version + "', "
		}
		walk(kind, s, func(value string) string { return header + value[1:] })
	}
}

// offered returns what the parser says that it would take in place of the unknown word in a document.
func offered(t *testing.T, document string) []string {
	t.Helper()
	_, err := loadText(document, nil)
	if found, ok := errors.AsType[*yamldoc.Error](err); ok {
		for _, problem := range found.Problems {
			if strings.Contains(problem.Cause, unknownWord) {
				return strings.Split(strings.TrimPrefix(strings.TrimPrefix(problem.Fix, "use "), "one of "), ", ")
			}
		}
	}
	t.Errorf("%s: the parser does not name the unknown word: %v", document, err)
	return nil
}

const unknownWord = "qqqqqqqq"

func TestTheSchemaHasTheParsersFieldsAndNoOthers(t *testing.T) {
	mappings := 0
	eachField(func(path string, s *schema.Schema, document func(string) string) {
		if s.Others != false {
			return
		}
		mappings++
		want := offered(t, document("{"+unknownWord+": 1}"))
		if slices.Contains(ownKinds, path) {
			want = append(want, "kind", "version")
		}
		if got := slices.Sorted(maps.Keys(s.Properties)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: the schema has %v, and the parser %v", path, got, want)
		}
		for name, field := range s.Properties {
			if field.Description == "" && name != "kind" {
				t.Errorf("%s.%s has no description", path, name)
			}
		}
	})
	if mappings == 0 {
		t.Error("the schema has no fields")
	}
	want := slices.Sorted(slices.Values(append(offered(t, "kind: "+unknownWord), "List")))
	wantEqual(t, slices.Sorted(maps.Keys(documentSchema().Definitions)), want)
}

// A field that the schema gives the wrong type either refuses one of these that the parser takes, or the reverse.
var samples = []string{"3", `"3"`, "2s", "256M", "true", "[a]", "[[a]]", "{}", `""`, "auto", "/a"}

var wrongType = regexp.MustCompile(`: expected |is not a (whole number|duration|size)|unknown value`)

func TestTheSchemaTakesWhatTheParserTakesInEachField(t *testing.T) {
	eachField(func(path string, s *schema.Schema, document func(string) string) {
		kind, field, _ := strings.Cut(path, ".")
		if !slices.Contains(ownKinds, kind) || field == "" || s.Description == "" {
			return
		}
		initial, _ := json.Marshal(s.Default)
		for _, sample := range append([]string{"null", `"${var.v}"`, string(initial)}, samples...) {
			// The merge key fills in what the document needs, and does not have.
			text := "{<<: {name: web, command: [server], image: example.test/web}, " + document(sample)[1:]
			_, err := loadText(text, map[string]string{"v": "3"})
			flagged := checkSchema(text)
			misshapen := err != nil && wrongType.MatchString(err.Error())
			if err == nil && flagged != nil || misshapen && flagged == nil && !strings.Contains(sample, "${") {
				t.Errorf("%s: the parser says %v, and the schema %v", text, err, flagged)
			}
		}
	})
}

func TestTheSchemaTakesAVariableForAnyValue(t *testing.T) {
	for _, file := range []string{"testdata/full.yaml", "testdata/stateful.yaml"} {
		text, restore := yamldoc.Adapt(readFile(t, file))
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		var replace func(*yaml.Node)
		replace = func(n *yaml.Node) {
			if n.Kind == yaml.ScalarNode {
				n.Tag, n.Value = "!!str", "${var.v}"
			}
			for i, child := range n.Content {
				if n.Kind != yaml.MappingNode || i%2 == 1 {
					replace(child)
				}
			}
		}
		replace(&document)
		if err := validator().Validate(typed(document.Content[0], restore)); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestTheSchemaTakesTheKubernetesDocumentsThatLoad(t *testing.T) {
	taken := 0
	for pair := range slices.Chunk(txtar.Parse([]byte(readFile(t, "../kinds/testdata/documents.txtar"))).Files, 2) {
		if _, err := Load([]string{"-"}, bytes.NewReader(pair[0].Data), nil); err == nil {
			taken++
			if err := checkSchema(string(pair[0].Data)); err != nil {
				t.Errorf("%s: %v", pair[0].Name, err)
			}
		}
	}
	if taken == 0 {
		t.Error("none loads")
	}
}

func TestTheSchemaFlagsTypicalMistakes(t *testing.T) {
	const (
		stateful = minimal + "kind: StatefulApp\n"
		rabbitmq = "apiVersion: rabbitmq.com/v1beta1\nkind: RabbitmqCluster\nmetadata: {name: mq}\n"
	)
	for _, text := range []string{
		"name: web", "command: [server]", "name: Web\ncommand: [server]",
		"[a]", minimal + "kind: Deployment", minimal + "version: 2",
		minimal + "instnces: 3", minimal + "instances: many", minimal + "instances: -1", minimal + "instances: 1.5",
		minimal + "surge: 0",
		minimal + "memory: 512", minimal + "memory: lots", minimal + "stop_timeout: 30",
		minimal + "stop_timeout: 30 seconds",
		minimal + "routes: [https://example.com]", minimal + "routes: example.com:80", minimal + "tls: true",
		minimal + "tls: {cert: a}",
		minimal + "env: [A=1]", minimal + "env: {A: }", minimal + "env: {A=1: b}", minimal + "files: {a: text}",
		minimal + "strategy: rolling",
		minimal + "ready: /healthz", minimal + "ready: {http: healthz}", minimal + "ready: {tcp: 8080}",
		minimal + "ready: {path: /}",
		minimal + "jobs: {a: {command: [x]}}", minimal + "may_stop: [x]",
		minimal + "files: {a: {content: b, on_change: c}}",
		stateful + "surge: 1", stateful + "hooks: {a: {command: [x], after: deploy}}", stateful + "instances: 501",
		rabbitmq + "spec: {replica: 3}", rabbitmq + "spec: {replicas: three}", "kind: Secret\nmetadata: {name: a}",
		"apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {}}]",
	} {
		if _, err := loadText(text, nil); err == nil {
			t.Errorf("the parser takes:\n%s", text)
		}
		if _, flagged := errors.AsType[*jsonschema.ValidationError](checkSchema(text)); !flagged {
			t.Errorf("the schema does not flag:\n%s", text)
		}
	}
}
