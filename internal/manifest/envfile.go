package manifest

import (
	"path/filepath"
	"regexp"
)

var (
	envFileName = regexp.MustCompile(
		`(?i)^\.(env|envrc|flaskenv|dev\.vars)($|[._~-])|\.env($|~|\.(local|dev\w*|prod\w*|staging|bak|backup|old|orig|save|swp)$)`)
	// envTemplate marks the files that list variables without their values. Those are committed, and some apps read
	// them.
	envTemplate = regexp.MustCompile(`(?i)(^|[._-])(example|sample|template|dist|schema)(\.env)?$`)
)

// IsEnvFile reports whether a file's name is one under which variables are kept, secrets among them.
func IsEnvFile(path string) bool {
	name := filepath.Base(path)
	return envFileName.MatchString(name) && !envTemplate.MatchString(name)
}
