package manifest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
)

// This file describes the types that value.go reads. A manifest's scalars are only text, whatever type YAML gives
// them, any of them may hold a variable, and a field may have no value.

// schema is as much of JSON Schema's draft 7, which editors know best, as manifests need.
type schema struct {
	Draft       string          `json:"$schema,omitempty"`
	Ref         string          `json:"$ref,omitempty"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Default     json.RawMessage `json:"default,omitempty"`

	Type    []string `json:"type,omitempty"`
	Enum    []string `json:"enum,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
	// Advice is what VS Code and the YAML language server say in place of the pattern.
	Advice  string `json:"patternErrorMessage,omitempty"`
	Minimum *int   `json:"minimum,omitempty"`
	Maximum *int   `json:"maximum,omitempty"`

	Items      *schema    `json:"items,omitempty"`
	Required   []string   `json:"required,omitempty"`
	Properties properties `json:"properties,omitempty"`
	Names      *schema    `json:"propertyNames,omitempty"`
	Others     *others    `json:"additionalProperties,omitempty"`

	AllOf []*schema `json:"allOf,omitempty"`
	AnyOf []*schema `json:"anyOf,omitempty"`
	Not   *schema   `json:"not,omitempty"`
	If    *schema   `json:"if,omitempty"`
	Then  *schema   `json:"then,omitempty"`
	Else  *schema   `json:"else,omitempty"`

	Definitions properties `json:"definitions,omitempty"`
}

type properties map[string]*schema

// others describes a mapping's keys beyond its properties. Without a schema there may be none.
type others struct{ each *schema }

func (o others) MarshalJSON() ([]byte, error) {
	if o.each == nil {
		return []byte("false"), nil
	}
	return json.Marshal(o.each)
}

func (s *schema) about(description string) *schema {
	s.Description = description
	return s
}

// usually notes a default, in the description too, since not every editor shows it otherwise.
func usually[T string | int32](initial T, s *schema) *schema {
	s.Default, _ = json.Marshal(initial) // Neither type can fail.
	s.Description += " The default is " + strings.Trim(string(s.Default), `"`) + "."
	return s
}

func (s *schema) needs(names ...string) *schema {
	s.Required = names
	return s
}

const holdsVariable = `\$\{var\.`

func textSchema() *schema { return &schema{Type: []string{"string", "number", "boolean"}} }

// formSchema is for a text that matches form in full.
func formSchema(form, advice string) *schema {
	s := textSchema()
	s.Pattern, s.Advice = "^(?:"+form+")$|"+holdsVariable, advice
	return s
}

// numberSchema is for a value that YAML may take for a number, but not for true or false.
func numberSchema(form, advice string) *schema {
	s := formSchema(form, advice)
	s.Type = []string{"string", "number"}
	return s
}

func integerSchema(least, most int) *schema {
	s := numberSchema(`[-+]?[0-9]+(?:\.0)?`, "Write a whole number.")
	s.Type, s.Minimum, s.Maximum = []string{"integer", "string"}, &least, &most
	return s
}

func durationSchema() *schema {
	s := numberSchema(`[-+]?(?:0|(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:ns|us|µs|μs|ms|s|m|h))+)`,
		"Write a number and ms, s, m or h, as in 30s or 1h30m.")
	s.Minimum, s.Maximum = new(0), new(0) // Any other number needs a unit.
	return s
}

func timeoutSchema(initial *durationpb.Duration, description string) *schema {
	return usually(formatDuration(initial), durationSchema().about(description))
}

func sizeSchema() *schema {
	s := numberSchema(`[0-9]+(?:\.[0-9]+)? ?(?:[KMGTkmgt][Ii]?)?[Bb]?`,
		"Write a number and K, M, G or T, as in 256M or 1.5G.")
	s.Minimum, s.Not = new(0), &schema{Type: []string{"number"}, Minimum: new(1), Maximum: new(1<<20 - 1)}
	return s
}

// anyCase is a pattern for some words in either case.
func anyCase(words ...string) string {
	var form strings.Builder
	for _, r := range strings.Join(words, "|") {
		if 'a' <= r && r <= 'z' {
			form.WriteString("[" + string(r) + strings.ToUpper(string(r)) + "]")
		} else {
			form.WriteRune(r)
		}
	}
	return form.String()
}

// wordSchema offers some words, and takes them in either case.
func wordSchema(words ...string) *schema {
	written := formSchema(anyCase(words...), "Write "+strings.Join(words, " or ")+".")
	written.Type = []string{"string"}
	return &schema{AnyOf: []*schema{{Enum: words}, written}}
}

func choiceSchema[T any](words map[string]T) *schema {
	return wordSchema(slices.Sorted(maps.Keys(words))...)
}

func booleanSchema() *schema {
	s := formSchema(anyCase("true", "false", "yes", "no", "on", "off"), "Write true or false.")
	s.Type = []string{"boolean", "string"}
	return s
}

const (
	labelForm   = `[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?`
	labelAdvice = "Use up to 63 lower-case letters, digits and hyphens, with no hyphen at either end."
)

func nameSchema() *schema { return formSchema(labelForm, labelAdvice) }

// itemsSchema is for a list, or for one of its items alone.
func itemsSchema(item *schema) *schema {
	s := *item
	s.Type, s.Items = append([]string{"array"}, item.Type...), item
	return &s
}

func commandSchema(description string) *schema {
	return itemsSchema(textSchema()).about(description + " A list is run as it is, and a string by sh.")
}

func routeSchema() *schema {
	return formSchema(anyCase("tcp")+`://:[0-9]+|(?:\[[^\]/]+\]|[^:/]+|[^:/]*:[^:/]*:[^/]*)(?:/.*)?`,
		"Write HOST, HOST/PATH or tcp://:PORT. A host has no scheme and no port.")
}

func domainSchema() *schema { return &schema{Type: []string{"string", "number"}} }

func portSchema() *schema {
	return formSchema(labelForm+"(?::[0-9]+)?", labelAdvice+" In a container, :NUMBER may follow.")
}

func instancesSchema() *schema { return integerSchema(0, model.MaxInstances) }

// objectSchema is for a mapping whose keys belay chooses.
func objectSchema(known properties) *schema {
	for _, field := range known {
		if field.AnyOf != nil {
			field = field.AnyOf[len(field.AnyOf)-1]
		}
		if field.Type != nil && !slices.Contains(field.Type, "null") {
			field.Type = append(slices.Clone(field.Type), "null")
		}
	}
	return &schema{Type: []string{"object"}, Properties: known, Others: &others{}}
}

// entriesSchema is for a mapping whose keys the user chooses.
func entriesSchema(each *schema) *schema {
	return &schema{Type: []string{"object"}, Others: &others{each}}
}
