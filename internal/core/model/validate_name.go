package model

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// nameRule is the form of one sort of name.
type nameRule struct {
	form    *regexp.Regexp
	longest int
	fix     string
}

var (
	dnsLabel = nameRule{
		regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`), MaxAppName,
		"use lower-case letters, digits and hyphens, with no hyphen at either end",
	}
	machineName = nameRule{
		regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`), MaxMachineName,
		"use letters, digits, dots, hyphens and underscores, and start with a letter or a digit",
	}
	label = nameRule{
		regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/=+-]*$`), MaxLabel,
		"use letters, digits and any of ._:/=+- and start with a letter or a digit",
	}
	userName = nameRule{
		regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._@-]*\$?(:[A-Za-z0-9_][A-Za-z0-9._@-]*)?$`), MaxUserName,
		"give the name or the number of a user, with a group after a colon if you like",
	}
	envName = nameRule{
		regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`), MaxEnvName,
		"use letters, digits, underscores, dots and hyphens, and start with a letter or an underscore",
	}
)

func (r nameRule) check(kind, name string) error {
	switch {
	case name == "":
		return invalid("give one, and "+r.fix, "the %s is missing", kind)
	case len(name) > r.longest:
		return invalid(fmt.Sprintf("use at most %d characters", r.longest), "the %s %s is too long", kind, Quote(name))
	case !r.form.MatchString(name):
		return invalid(r.fix, "%s is not a valid %s", Quote(name), kind)
	}
	return nil
}

// ValidateAppName accepts a DNS label in lower case, which is safe in a path, a header and a terminal.
func ValidateAppName(name string) error {
	return dnsLabel.check("app name", name)
}

// ValidateMachineName accepts what host names look like, which is safe in a path, a header and a terminal.
func ValidateMachineName(name string) error {
	return machineName.check("machine name", name)
}

// ValidateSecretName accepts the same as ValidateMachineName.
func ValidateSecretName(name string) error {
	return machineName.check("secret name", name)
}

// ValidateLabel accepts a tag or a zone, such as ssd or disk=nvme. The argument kind names it in errors. A
// label may hold a slash, so it is not a file's name.
func ValidateLabel(kind, text string) error {
	return label.check(kind, text)
}

// PortVariable returns the name of the environment variable that holds an extra port.
func PortVariable(name string) string {
	return "PORT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// checkPath applies the rules that paths of every sort share.
func checkPath(text string) error {
	switch {
	case len(text) > MaxPath:
		return invalid(fmt.Sprintf("use at most %d bytes", MaxPath), "the path %s is too long", Quote(text))
	case !utf8.ValidString(text):
		return invalid("write it in UTF-8", "the path %s is not valid UTF-8", Quote(text))
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return invalid("remove it", "the path %s has a control or invisible character", Quote(text))
	}
	return nil
}
