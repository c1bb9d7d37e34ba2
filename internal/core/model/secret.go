package model

import (
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"
)

// SecretPrefix begins the name of a reference to a secret.
const SecretPrefix = "secret."

// SecretReference is the template that stands for a secret's value.
func SecretReference(name string) string { return "${" + SecretPrefix + name + "}" }

// SecretsIn lists the secrets that a template refers to, each as often as it does.
func SecretsIn(template string) []string { return namesWithPrefix(SecretPrefix, template) }

// Secrets lists the secrets that a spec refers to, sorted.
func (s *Spec) Secrets() []string {
	names := namesWithPrefix(SecretPrefix, s.privateTemplates()...)
	if name := s.GetImage().GetPullSecret(); name != "" {
		names = append(names, name)
	}
	return sortedSet(names)
}

// CheckSecretValues says why a process could not be given a spec with these values. It quotes none.
func CheckSecretValues(s *Spec, value func(name string) []byte) error {
	added := func(template string) (size int) {
		for _, name := range SecretsIn(template) {
			size += len(value(name))
		}
		return size
	}
	env := 0
	for _, variable := range slices.Sorted(maps.Keys(s.Env)) {
		template := s.Env[variable]
		for _, name := range SecretsIn(template) {
			if v := value(name); !utf8.Valid(v) || slices.Contains(v, 0) {
				return fmt.Errorf("the secret %s is not text, which env.%s must be; "+
					"put it in a file, or encode it as base64", name, variable)
			}
		}
		size := added(template)
		if size > 0 && len(template)+size > MaxArgBytes {
			return fmt.Errorf("env.%s is over the limit of %s with its secrets; put them in a file",
				variable, FormatSize(MaxArgBytes))
		}
		env += size
	}
	if env > MaxExecBytes {
		return fmt.Errorf("the secrets in env are over the limit of %s together; put some in files",
			FormatSize(MaxExecBytes))
	}
	files := 0
	for _, file := range s.Files {
		files += len(file.GetContent()) + added(file.GetContent())
	}
	if files > MaxFilesBytes {
		return fmt.Errorf("the files are over the limit of %s with their secrets", FormatSize(MaxFilesBytes))
	}
	return nil
}
