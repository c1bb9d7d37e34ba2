// Package envfile knows the names of the files in which people keep environment variables, secrets among them.
package envfile

import (
	"path/filepath"
	"regexp"
)

var (
	// Name matches the name of such a file, or of a template for one.
	Name = regexp.MustCompile(`(?i)^\.(env|envrc|flaskenv|dev\.vars)($|[._~-])|` +
		`\.env($|~|\.(local|dev\w*|prod\w*|staging|bak|backup|old|orig|save|swp)$)`)
	// A template lists variables without their values. Those are committed, and some apps read them.
	template = regexp.MustCompile(`(?i)(^|[._-])(example|sample|template|dist|schema)(\.env)?$`)
)

// Is reports whether a file's name is that of an env file, and not of a template for one.
func Is(path string) bool {
	name := filepath.Base(path)
	return Name.MatchString(name) && !template.MatchString(name)
}
