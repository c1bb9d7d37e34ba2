package kube

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/schema"
)

// This file reads Secrets and ConfigMaps. A Secret's key is stored as the secret NAME.KEY. A ConfigMap is
// stored only as part of the apps that use it.

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	// maxSecrets bounds the keys of all Secrets in one apply.
	maxSecrets = 1000
)

// The kinds that apps refer to.
var (
	Secret = Kind{
		Name: kindSecret, APIVersion: "v1", Description: "Each key is stored as the secret NAME.KEY.",
		Fields: schema.Properties{
			"data":       schema.Map(schema.Text).About("Values in base64, by key."),
			"stringData": schema.Map(schema.Text).About("Values as they are, by key."),
			"type":       schema.Text.About("It only tells which keys to expect."),
		}.With(IgnoredField, "immutable"),
		readObject: (*Document).readSecret,
	}
	ConfigMap = Kind{
		Name: kindConfigMap, APIVersion: "v1", Description: "Settings for the documents that are applied with it.",
		Fields: schema.Properties{
			"data":       schema.Map(schema.Text).About("Texts, by key."),
			"binaryData": schema.Map(schema.Text).About("Texts in base64, by key."),
		}.With(IgnoredField, "immutable"),
		readObject: (*Document).readConfigMap,
	}
)

type objectName struct{ kind, name string }

// object is a Secret or a ConfigMap.
type object struct {
	// at is where it is named.
	at value
	// templates gives each key's value, or for a Secret the reference to it.
	templates map[string]string
	used      bool
}

var (
	dataKey = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\.?[A-Za-z0-9_-][A-Za-z0-9._-]{0,251}$`)
	})
	alwaysMutable = Ignored("an apply may always change it")
)

func (d *Document) readSecret() {
	values, plain := map[string]string{}, map[string]string{}
	d.readTop(NoNamespaces, nil, nil, fields{
		"data":       readData(values, readBase64),
		"stringData": readData(plain, value.Text),
		"type":       Text(new(string)), // It only tells which keys to expect.
		"immutable":  alwaysMutable,
	})
	maps.Copy(values, plain)
	templates := map[string]string{}
	for key := range values {
		templates[key] = model.SecretReference(d.Name + "." + key)
	}
	if !d.addObject(kindSecret, templates) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		at := d.root
		at.Path = model.FieldPath("data").Key(key)
		d.reader.addSecret(at, &model.GivenSecret{Name: d.Name + "." + key, Value: []byte(values[key])})
	}
}

func (r *Reader) addSecret(v value, secret *model.GivenSecret) {
	v.Check(model.ValidateSecretName(secret.Name))
	r.ApplyBytes += len(secret.Name) + len(secret.Value)
	switch {
	case len(secret.Value) > model.MaxSecretBytes:
		v.Fail("the value is over the limit of "+model.FormatSize(model.MaxSecretBytes), "keep large data on the cells")
	case r.givenSecret(secret.Name) != nil:
		v.Fail("another Secret's key also becomes the secret "+model.Quote(secret.Name), "rename one")
	case r.ApplyBytes > model.MaxApplyBytes || len(r.Secrets) == maxSecrets:
		v.Doc.Stop(v.Position(), "with this one there are too many secrets, or too large ones",
			"apply them in smaller groups")
	}
	r.Secrets = append(r.Secrets, secret)
}

// givenSecret is nil if these files have none of that name.
func (r *Reader) givenSecret(name string) *model.GivenSecret {
	for _, secret := range r.Secrets {
		if secret.Name == name {
			return secret
		}
	}
	return nil
}

func (d *Document) readConfigMap() {
	templates := map[string]string{}
	d.readTop(NoNamespaces, nil, nil, fields{
		"data": readData(templates, value.Private),
		"binaryData": readData(templates, func(v value) string {
			content := readBase64(v)
			if !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
				v.Fail("it is not text, which an app's files must be", "put it in a Secret")
			}
			return model.Escape(content)
		}),
		"immutable": alwaysMutable,
	})
	d.addObject(kindConfigMap, templates)
}

func readData(into map[string]string, read func(value) string) func(value) {
	return func(v value) {
		for key, entry := range v.Entries("{key: value}") {
			if _, twice := into[key]; twice {
				entry.Fail("the key is in both data and binaryData", "remove one")
			} else if !dataKey().MatchString(key) {
				entry.Fail("this is not a valid key", "use letters, digits, dots, hyphens and underscores")
			}
			into[key] = read(entry)
		}
	}
}

// readBase64 quotes nothing of the value.
func readBase64(v value) string {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(v.Text()), ""))
	if err != nil {
		v.Fail("the value is not base64", "encode it, or in a Secret write it under stringData")
	}
	return string(decoded)
}

// addObject makes the document known to those that refer to it, and reports whether nothing is wrong with it.
func (d *Document) addObject(kind string, templates map[string]string) bool {
	name := objectName{kind, d.Name}
	if first := d.reader.objects[name]; first != nil && d.Name != "" {
		cause := fmt.Sprintf("the %s %s is also described at %s", kind, model.Quote(d.Name), first.at.Position())
		d.Report(d.At("name").Position(), cause, "rename or remove one")
		return false
	}
	d.reader.objects[name] = &object{at: d.At("name"), templates: templates}
	return len(d.Failed) == 0
}

// lookUp returns the templates of an object's keys: those that are named, or else all. A Secret whose keys are
// named may be one that is stored already, which the server checks. V is where the object is referred to.
func (d *Document) lookUp(v value, name objectName, keys ...string) map[string]string {
	found := d.reader.objects[name]
	switch {
	case found != nil:
		found.used = true
		if len(keys) == 0 {
			return found.templates
		}
	case name.kind == kindConfigMap:
		v.Fail("there is no ConfigMap "+model.Quote(name.name)+" in these files",
			"apply it together with this document, as belay stores none by itself")
		return nil
	case len(keys) == 0:
		v.Fail("there is no Secret "+model.Quote(name.name)+" in these files",
			"apply it together with this document, or name its keys under items")
		return nil
	}
	templates := map[string]string{}
	for _, key := range keys {
		if found == nil {
			v.Check(model.ValidateSecretName(name.name + "." + key))
			templates[key] = model.SecretReference(name.name + "." + key)
		} else if template, ok := found.templates[key]; ok {
			templates[key] = template
		} else {
			v.Fail(fmt.Sprintf("the %s at %s has no key %s", name.kind, found.at.Position(), model.Quote(key)),
				"add it there")
		}
	}
	return templates
}

// WarnOfUnused names the ConfigMaps of which nothing will be stored.
func (r *Reader) WarnOfUnused() {
	for name, found := range r.objects {
		if name.kind == kindConfigMap && !found.used {
			found.at.Doc.Warn(found.at.Position(), "the ConfigMap "+model.Quote(name.name)+" is ignored",
				"nothing in these files uses it")
		}
	}
}

// SecretWith reads the name of a Secret that must have some keys.
func (d *Document) SecretWith(keys ...string) func(value) string {
	return func(v value) string {
		name := v.Text()
		if name != "" {
			d.lookUp(v, objectName{kindSecret, name}, keys...)
		}
		return name
	}
}

// SecretKey reads a mapping that names a Secret and one of its keys. It returns the template of that key's value.
func (d *Document) SecretKey(example string) func(value) string {
	return d.keyReference(kindSecret, example)
}

func (d *Document) keyReference(kind, example string) func(value) string {
	return func(v value) string {
		var name, key string
		v.Object(example, fields{"name": Text(&name), "key": Text(&key), "optional": mustExist})
		return d.lookUp(v, objectName{kind, name}, key)[key]
	}
}
