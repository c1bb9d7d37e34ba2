package model

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// This file checks the fields that only a kind that is compiled to a StatefulApp has.

var kindName = nameRule{
	regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`), MaxLabel, "use letters and digits, and start with a capital",
}

func (v *validator) compiled(m *Manifest) {
	switch s := m.Spec.Stateful; {
	case s.Origin == KindApp || s.Origin == KindStatefulApp:
		v.refuse("origin", "leave it out", "%s is not a compiled kind", s.Origin)
	case s.Origin != "":
		v.add("origin", kindName.check("kind", s.Origin))
		v.add("source", checkText(s.Source, MaxManifestBytes))
		v.add("no_scale_down", checkText(s.NoScaleDown, MaxPath))
		v.add("fixed_count", checkText(s.FixedCount, MaxPath))
		v.companion(m)
	case cmp.Or(s.Source, s.NoScaleDown, s.FixedCount, s.MemberPrefix, s.HeadlessDomain, s.Companion, s.PartOf) != "":
		v.refuse("spec", "leave them out, or set origin",
			"it has fields that are only for the kinds that are compiled to a StatefulApp")
	}
}

// companion requires a companion's name to be longer than its app's, so that no app can be its own.
func (v *validator) companion(m *Manifest) {
	s := m.Spec.Stateful
	if s.Companion != "" && (ValidateAppName(s.Companion) != nil || !strings.HasPrefix(s.Companion, m.Name+"-")) {
		v.refuse("companion", "name an app that starts with "+Quote(m.Name+"-"), "%s cannot be this app's companion",
			Quote(s.Companion))
	}
	if s.PartOf != "" && !strings.HasPrefix(m.Name, s.PartOf+"-") {
		v.refuse("part_of", "name the app that this one's name starts with", "this app cannot be part of %s",
			Quote(s.PartOf))
	}
}

// generatedSecrets requires names that start with the app's, so that it cannot take one that another app will want.
func (v *validator) generatedSecrets(m *Manifest) {
	const at FieldPath = "generated_secrets"
	names := m.GetGeneratedSecrets()
	if len(names) > 0 && m.GetSpec().GetStateful().GetOrigin() == "" {
		v.refuse(at, "leave it out, and use belay secret set",
			"only the kinds that are compiled to a StatefulApp generate secrets")
		return
	}
	if !v.countWithin(at, len(names), MaxGeneratedSecrets) {
		return
	}
	for i, name := range names {
		switch rest, own := strings.CutPrefix(name, m.Name+"-"); {
		case !own || rest == "":
			v.refuse(at.Index(i), "start it with "+Quote(m.Name+"-"), "the secret %s is not named after the app",
				Quote(name))
		case slices.Contains(names[:i], name):
			v.refuse(at.Index(i), "remove one", "the secret %s is listed twice", Quote(name))
		default:
			v.add(at.Index(i), ValidateSecretName(name))
		}
	}
}
