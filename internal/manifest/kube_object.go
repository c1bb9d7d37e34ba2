package manifest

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
)

// This file reads Secrets and ConfigMaps. A Secret's key is stored as the secret NAME.KEY. A ConfigMap is
// stored only as part of the apps that use it.

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
)

type objectName struct{ kind, name string }

// object is a Secret or a ConfigMap.
type object struct {
	at place
	// templates gives each key's value, or for a Secret the reference to it.
	templates map[string]string
	used      bool
}

var dataKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\.?[A-Za-z0-9_-][A-Za-z0-9._-]{0,251}$`)
})

func secretReference(name, key string) string {
	return model.SecretReference(name + "." + key)
}

func (d *document) secret(root value) {
	var name string
	encoded, plain := map[string]string{}, map[string]string{}
	d.kubeObject(root, fields{
		"metadata":   d.metadata(root, metadata{name: &name}),
		"data":       func(v value) { d.data(v, encoded, d.base64) },
		"stringData": func(v value) { d.data(v, plain, d.text) },
		"type":       func(v value) { d.text(v) }, // It only tells which keys to expect.
		"immutable":  d.ignored("an apply may always change it"),
	})
	maps.Copy(encoded, plain)
	templates := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(encoded)) {
		templates[key] = secretReference(name, key)
	}
	if !d.keep(objectName{kindSecret, name}, templates) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(encoded)) {
		d.give(value{root.node, model.FieldPath("data").Key(key)}, &model.GivenSecret{
			Name:  name + "." + key,
			Value: []byte(encoded[key]),
		})
	}
}

func (d *document) give(v value, secret *model.GivenSecret) {
	d.check(v, model.ValidateSecretName(secret.Name))
	d.appBytes += len(secret.Name) + len(secret.Value)
	switch {
	case len(secret.Value) > model.MaxSecretBytes:
		d.fail(v, "the value is over the limit of "+model.FormatSize(model.MaxSecretBytes),
			"keep large data on the cells")
	case slices.ContainsFunc(d.secrets, func(other *model.GivenSecret) bool { return other.Name == secret.Name }):
		d.fail(v, "another Secret's key also becomes the secret "+model.Quote(secret.Name), "rename one")
	case d.appBytes > model.MaxApplyBytes || len(d.secrets) == maxDocuments:
		d.stop(d.place(""), "with this one there are too many secrets, or too large ones",
			"apply them in smaller groups")
	}
	d.secrets = append(d.secrets, secret)
}

func (d *document) configMap(root value) {
	var name string
	templates := map[string]string{}
	d.kubeObject(root, fields{
		"metadata": d.metadata(root, metadata{name: &name}),
		"data":     func(v value) { d.data(v, templates, d.private) },
		"binaryData": func(v value) {
			d.data(v, templates, func(v value) string {
				content := d.base64(v)
				if !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
					d.fail(v, "it is not text, which an app's files must be", "put it in a Secret")
				}
				return model.Escape(content)
			})
		},
		"immutable": d.ignored("an apply may always change it"),
	})
	d.keep(objectName{kindConfigMap, name}, templates)
}

func (d *document) data(v value, into map[string]string, read func(value) string) {
	for key, entry := range d.entries(v, "{key: value}") {
		if _, twice := into[key]; twice {
			d.fail(entry, "the key is in both data and binaryData", "remove one")
		} else if !dataKey().MatchString(key) {
			d.fail(entry, "this is not a valid key", "use letters, digits, dots, hyphens and underscores")
		}
		into[key] = read(entry)
	}
}

// base64 quotes nothing of the value.
func (d *document) base64(v value) string {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(d.text(v)), ""))
	if err != nil {
		d.fail(v, "the value is not base64", "encode it, or in a Secret write it under stringData")
	}
	return string(decoded)
}

// keep makes an object known, and reports whether nothing is wrong with it.
func (d *document) keep(name objectName, templates map[string]string) bool {
	if first := d.objects[name]; first != nil && name.name != "" {
		d.report(d.place("name"), fmt.Sprintf("the %s %s is also described at %s",
			name.kind, model.Quote(name.name), first.at), "rename or remove one")
		return false
	}
	d.objects[name] = &object{at: d.place("name"), templates: templates}
	return len(d.failed) == 0
}

// lookUp returns the templates of an object's keys: those that are named, or else all. A Secret whose keys are
// named may be one that is stored already, which the server checks. V is where the object is referred to.
func (d *document) lookUp(v value, name objectName, keys ...string) map[string]string {
	found, templates := d.objects[name], map[string]string{}
	switch {
	case found != nil:
		found.used = true
		if len(keys) == 0 {
			return found.templates
		}
	case name.kind == kindConfigMap:
		d.fail(v, "there is no ConfigMap "+model.Quote(name.name)+" in these files",
			"apply it together with this document, as belay stores none by itself")
		return nil
	case len(keys) == 0:
		d.fail(v, "there is no Secret "+model.Quote(name.name)+" in these files",
			"apply it together with this document, or name its keys under items")
		return nil
	}
	for _, key := range keys {
		if found == nil {
			d.check(v, model.ValidateSecretName(name.name+"."+key))
			templates[key] = secretReference(name.name, key)
		} else if template, ok := found.templates[key]; ok {
			templates[key] = template
		} else {
			d.fail(v, fmt.Sprintf("the %s at %s has no key %s", name.kind, found.at, model.Quote(key)), "add it there")
		}
	}
	return templates
}

// warnOfUnused names the ConfigMaps of which nothing will be stored.
func (l *loader) warnOfUnused() {
	for name, found := range l.objects {
		if name.kind == kindConfigMap && !found.used {
			l.warnings = append(l.warnings, Problem{
				File: found.at.file, Line: found.at.line,
				Cause: "the ConfigMap " + model.Quote(name.name) + " is ignored", Fix: "nothing in these files uses it",
			})
		}
	}
}

// secretWith reads the name of a Secret that must have some keys.
func (d *document) secretWith(v value, keys ...string) string {
	name := d.text(v)
	if name != "" {
		d.lookUp(v, objectName{kindSecret, name}, keys...)
	}
	return name
}
