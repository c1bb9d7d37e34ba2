package model

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file has the rules for what a process is handed: its command, folder, environment and files.

func (v *validator) command(at FieldPath, c *Command, env map[string]string) {
	const example = "give a list such as [./server, --quiet], or a line for sh"
	args, shell := c.GetArgs(), c.GetShell()
	switch {
	case len(args) > 0 && shell != "":
		v.refuse(at, "give only one", "there is both a list of arguments and a line for sh")
	case len(args) == 0 && strings.TrimSpace(shell) == "":
		v.refuse(at, example, "there is nothing to run")
	case len(args) == 0:
		v.add(at, checkText(shell, MaxArgBytes))
	case args[0] == "":
		v.refuse(at.Index(0), example, "the program's name is empty")
	case v.countWithin(at, len(args), MaxArgs):
		for i, arg := range args {
			v.add(at.Index(i), checkTemplate(arg, MaxArgBytes, ValidateReference))
		}
	}

	size := len(shell)
	for _, arg := range args {
		size += len(arg)
	}
	for name, value := range env {
		size += len(name) + len(value)
	}
	if size > MaxExecBytes {
		v.refuse(at, "move large values to files", "with env it takes %d bytes, over the limit of %s",
			size, FormatSize(MaxExecBytes))
	}
}

// extraPorts checks the ports' names, and returns the environment variables that will hold their numbers.
func (v *validator) extraPorts(names []string) map[string]bool {
	if !v.countWithin("extra_ports", len(names), MaxExtraPorts) {
		return nil
	}
	variables := make(map[string]bool, len(names))
	for i, name := range names {
		at := FieldPath("extra_ports").Index(i)
		switch err := dnsLabel.check("port name", name); {
		case err != nil:
			v.add(at, err)
		case strings.Trim(name, "0123456789") == "":
			v.refuse(at, "belay chooses the number: write a name such as admin, and listen on $PORT_ADMIN",
				"%s is a number, not a name", name)
		case variables[PortVariable(name)]:
			v.refuse(at, "remove one", "the port %s is listed twice", Quote(name))
		default:
			variables[PortVariable(name)] = true
		}
	}
	return variables
}

func (v *validator) env(env map[string]string, ports map[string]bool) {
	if !v.countWithin("env", len(env), MaxEnv) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		at := FieldPath("env").Key(name)
		switch err := envName.check("variable name", name); {
		case err != nil:
			v.add(at, err)
		case name == "PORT" || ports[name]:
			v.refuse(at, "remove it, and have the app listen on $"+name, "belay chooses each instance's ports")
		case strings.HasPrefix(name, "BELAY_"):
			v.refuse(at, "choose another name", "names that start with BELAY_ are belay's own")
		default:
			v.add(at, checkTemplate(env[name], MaxArgBytes, ValidatePrivateReference))
		}
	}
}

func (v *validator) files(files map[string]*File) {
	if !v.countWithin("files", len(files), MaxFiles) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		at := FieldPath("files").Key(name)
		if err := checkFileName(name); err != nil {
			v.add(at, err)
			continue
		}
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			if _, taken := files[folder]; taken {
				v.refuse(at, "rename one of them", "its folder %s is also a file", Quote(folder))
			}
		}
		v.add(at.Key("content"), checkTemplate(files[name].GetContent(), MaxManifestBytes, ValidatePrivateReference))
	}
}

func checkFileName(name string) error {
	const fix = "write a path under $BELAY_FILES, such as conf/app.conf"
	if err := checkPath(name); err != nil {
		return err
	}
	switch clean := path.Clean(name); {
	case clean == ".":
		return invalid(fix, "the file has no name")
	case path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../"):
		return invalid(fix, "the path leads outside the instance's files")
	case clean != name:
		return invalid("write "+Quote(clean), "the path is not in its shortest form")
	case len(name) > MaxFileName:
		return invalid(fmt.Sprintf("use at most %d bytes", MaxFileName), "the path is too long")
	}
	return nil
}

func checkDir(dir string) error {
	switch err := checkPath(dir); {
	case err != nil:
		return err
	case !path.IsAbs(dir):
		return invalid("start it with /", "%s is not an absolute path", Quote(dir))
	case path.Clean(dir) != dir:
		return invalid("write "+Quote(path.Clean(dir)), "%s is not in its shortest form", Quote(dir))
	}
	return nil
}

var percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

func checkProbePath(text string) error {
	switch err := checkPath(text); {
	case err != nil:
		return err
	case !strings.HasPrefix(text, "/"):
		return invalid("write one such as /healthz, which belay asks for on the instance's port",
			"%s is not a path", Quote(text))
	case strings.ContainsFunc(text, unicode.IsSpace) ||
		strings.ContainsAny(percentEscape.ReplaceAllString(text, ""), "%#"):
		return invalid("write a space as %20, # as %23 and % as %25", "%s cannot be sent in a request", Quote(text))
	}
	return nil
}

func checkText(text string, longest int64) error {
	switch {
	case int64(len(text)) > longest:
		return invalid("keep it in a file in the app's dir", "%d bytes are over the limit of %s",
			len(text), FormatSize(longest))
	case strings.Contains(text, "\x00"):
		return invalid("remove it, or encode the value as base64", "the text has a NUL byte")
	case !utf8.ValidString(text):
		return invalid("convert it, or encode the value as base64", "the text is not valid UTF-8")
	}
	return nil
}

// checkTemplate checks text that a cell will pass through Expand.
func checkTemplate(text string, longest int64, checkReference func(string) error) error {
	if err := checkText(text, longest); err != nil {
		return err
	}
	for piece := range Pieces(text) {
		if err := checkReference(piece.Name); err != nil {
			return err
		}
	}
	return nil
}

// ValidateReference refuses a ${name} that belay keeps for itself and that nothing will replace.
func ValidateReference(name string) error {
	written := Quote("${" + name + "}")
	const fix = "write the value itself, or start with $$ to keep it as text"
	switch {
	case strings.HasPrefix(name, SecretPrefix):
		return invalid("set a variable in env to it, or start with $$ to keep it as text",
			"%s works only in the values of env and files", written)
	case strings.HasPrefix(name, AppPrefix):
		_, err := parseReference(name[len(AppPrefix):])
		return err
	case strings.HasPrefix(name, "var."):
		return invalid(fix, "%s has a value only in a manifest file, from --var", written)
	}
	return nil
}

// ValidatePrivateReference is ValidateReference for the values of env and files, which may have secrets.
func ValidatePrivateReference(name string) error {
	if secret, ok := strings.CutPrefix(name, SecretPrefix); ok {
		return ValidateSecretName(secret)
	}
	return ValidateReference(name)
}
