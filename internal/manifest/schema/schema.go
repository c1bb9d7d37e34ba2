// Package schema builds the JSON Schema of manifests, with which editors complete and check them.
//
// Its types take what package yamldoc reads: a scalar is only text, whatever type YAML gives it, any scalar may hold
// a variable, and a field may have no value. No function here changes the schema that it is given.
package schema

import (
	"slices"
	"strings"
)

// Schema is as much of JSON Schema's draft 7, which editors know best, as manifests need.
type Schema struct {
	Draft       string `json:"$schema,omitempty"`
	Ref         string `json:"$ref,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Default     any    `json:"default,omitempty"`

	Type    []string `json:"type,omitempty"`
	Enum    []string `json:"enum,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
	// Advice is what VS Code and the YAML language server say in place of the pattern.
	Advice  string `json:"patternErrorMessage,omitempty"`
	Minimum *int   `json:"minimum,omitempty"`
	Maximum *int   `json:"maximum,omitempty"`

	Items      *Schema    `json:"items,omitempty"`
	Required   []string   `json:"required,omitempty"`
	Properties Properties `json:"properties,omitempty"`
	Names      *Schema    `json:"propertyNames,omitempty"`
	// Others is the *Schema of a mapping's values beyond its properties, or false if there may be none.
	Others any `json:"additionalProperties,omitempty"`

	AnyOf []*Schema `json:"anyOf,omitempty"`
	Not   *Schema   `json:"not,omitempty"`
	If    *Schema   `json:"if,omitempty"`
	Then  *Schema   `json:"then,omitempty"`
	Else  *Schema   `json:"else,omitempty"`

	Definitions Properties `json:"definitions,omitempty"`
}

// Properties are schemas by name.
type Properties map[string]*Schema

// With adds several fields that take any value, and have one description.
func (p Properties) With(description string, names ...string) Properties {
	for _, name := range names {
		p[name] = Any(description)
	}
	return p
}

const holdsVariable = `\$\{var\.`

// The scalars that need no parameter.
var (
	Text     = Typed("string", "number", "boolean")
	Variable = &Schema{Type: []string{"string"}, Pattern: holdsVariable}
	Boolean  = Typed("boolean", "string").
			Matching(AnyCase("true", "false", "yes", "no", "on", "off"), "Write true or false.")
	// Number is a value that YAML may take for a number, but not for true or false.
	Number = Typed("string", "number")
)

// Any takes any value.
func Any(description string) *Schema { return &Schema{Description: description} }

// Typed takes any value of some of JSON's types.
func Typed(types ...string) *Schema { return &Schema{Type: types} }

// About adds a description.
func (s Schema) About(description string) *Schema {
	s.Description = description
	return &s
}

// Requiring names the properties that a mapping must have.
func (s Schema) Requiring(names ...string) *Schema {
	s.Required = names
	return &s
}

// Matching holds a text to a pattern, which it must match in full unless it has a variable.
func (s Schema) Matching(pattern, advice string) *Schema {
	s.Pattern = "^(?:" + pattern + ")$|" + holdsVariable
	s.Advice = advice
	return &s
}

// Between bounds a number.
func (s Schema) Between(least, most int) *Schema {
	s.Minimum, s.Maximum = &least, &most
	return &s
}

// Integer takes a whole number.
func Integer(least, most int) *Schema {
	return Typed("integer", "string").Matching(`[-+]?[0-9]+(?:\.0)?`, "Write a whole number.").Between(least, most)
}

// AnyCase is a pattern for some words in either case.
func AnyCase(words ...string) (pattern string) {
	for _, r := range strings.Join(words, "|") {
		if 'a' <= r && r <= 'z' {
			pattern += "[" + string(r) + strings.ToUpper(string(r)) + "]"
		} else {
			pattern += string(r)
		}
	}
	return pattern
}

// Words offers some words, and takes them in either case.
func Words(words ...string) *Schema {
	written := Typed("string").Matching(AnyCase(words...), "Write "+strings.Join(words, " or ")+".")
	return AnyOf(Enum(words...), written)
}

// List takes a list, or one of its items alone if that is a scalar.
func List(item *Schema) *Schema {
	if item.Others != nil {
		return &Schema{Type: []string{"array"}, Items: item}
	}
	s := *item
	s.Type = append([]string{"array"}, item.Type...)
	s.Items = item
	return &s
}

// Map takes a mapping whose keys the user chooses.
func Map(each *Schema) *Schema { return &Schema{Type: []string{"object"}, Others: each} }

// Object takes a mapping whose keys belay chooses.
func Object(known Properties) *Schema {
	s := &Schema{Type: []string{"object"}, Properties: Properties{}, Others: false}
	for name, field := range known {
		s.Properties[name] = field.orNull()
	}
	return s
}

func (s Schema) orNull() *Schema {
	if s.Type != nil {
		s.Type = append(slices.Clone(s.Type), "null")
	} else if last := len(s.AnyOf) - 1; last >= 0 {
		s.AnyOf = append(slices.Clone(s.AnyOf[:last]), s.AnyOf[last].orNull())
	}
	return &s
}

// AnyOf takes what any of some schemas takes.
func AnyOf(choices ...*Schema) *Schema { return &Schema{AnyOf: choices} }

// Enum takes exactly one of some texts.
func Enum(texts ...string) *Schema { return &Schema{Enum: texts} }
