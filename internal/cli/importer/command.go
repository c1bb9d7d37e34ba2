package importer

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/belay-run/belay/internal/core/model"
)

// commands carries over entrypoint and command. Compose splits a string into words and runs no shell, so both
// become lists.
func (s *service) commands() {
	entrypoint, command := s.key.get("entrypoint"), s.key.get("command")
	for _, k := range []*key{entrypoint, command} {
		parser := shellwords.NewParser()
		words, err := parser.Parse(k.text())
		k.consume()
		if err == nil && parser.Position >= 0 {
			s.note(k, "it ends at its first ; & | < or >, as it does in Compose, which runs no shell; "+
				`write [sh, -c, "..."] to run all of it`)
		}
		if unmaskedWords, _ := shellwords.Parse(s.p.placeholders.reveal(k.text())); len(unmaskedWords) != len(words) {
			s.note(k, "Compose splits a variable in it into several arguments, and here it is one; "+
				"write those out, or pass --secrets inline")
		}
	}
	first := s.rewriteCommand(entrypoint, s.config.Entrypoint, false)
	rest := s.rewriteCommand(command, s.config.Command, false)
	if slices.Equal(first, []string{""}) {
		first = nil
	}
	all := slices.Concat(first, rest)
	if i := scriptIn(all); i >= 0 {
		all[i] = s.secretsFromEnv(all[i])
	}
	if entrypoint != nil && !entrypoint.null {
		s.Spec.Image.Entrypoint = s.commandOf(entrypoint, all[:len(first)])
	}
	switch {
	case len(rest) > 0:
		s.Spec.Command = s.commandOf(command, all[len(first):])
	case command != nil && !command.null && s.Spec.Image.Entrypoint == nil:
		s.note(command, dropped+"to run the image without its CMD, write out its entrypoint")
	}
}

func (s *service) commandOf(k *key, args []string) *model.Command {
	command := &model.Command{}
	for _, arg := range args {
		command.Args = append(command.Args, s.p.commandArg(s.about(k), arg))
	}
	return command
}

// healthCommand makes a command of a healthcheck's test.
func (s *service) healthCommand(k *key, test []string) *model.Command {
	args := s.rewriteCommand(k, test[1:], true)
	switch {
	case test[0] == "CMD-SHELL":
		args = []string{"/bin/sh", "-c", strings.Join(args, " ")}
	case scriptIn(args) < 0 && slices.ContainsFunc(args, s.p.placeholders.hasSecret):
		for i, arg := range args {
			if !plainWord.MatchString(arg) {
				args[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
			}
		}
		args = []string{"/bin/sh", "-c", strings.Join(args, " ")}
	}
	if i := scriptIn(args); i >= 0 {
		args[i] = s.secretsFromEnv(args[i])
		// belay does not fill in references in a command that is a string, so one that has any must stay a list.
		if len(args) == 3 && args[0] == "/bin/sh" && args[1] == "-c" && !s.p.placeholders.anyIn(args[2]) {
			return &model.Command{Shell: args[2]}
		}
	}
	return s.commandOf(k, args)
}

var (
	plainWord  = regexp.MustCompile(`^[\w./:=@,+-]+$`)
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	notInName  = regexp.MustCompile(`\W`)
)

// scriptIn returns the index of the argument that a command hands to a shell, or -1.
func scriptIn(args []string) int {
	if len(args) < 3 || !slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(args[0])) {
		return -1
	}
	if i := slices.IndexFunc(args[:len(args)-1], scriptFlag.MatchString); i >= 0 {
		return i + 1
	}
	return -1
}

// secretsFromEnv has a script read each of its secrets from a variable.
func (s *service) secretsFromEnv(script string) string {
	var out strings.Builder
	var quote rune
	variablesByValue := s.variablesByValue()
	for plain, found := range s.p.placeholders.split(script) {
		out.WriteString(plain)
		quote = quoteAfter(plain, quote)
		switch {
		case found == nil:
		case found.reference != "":
			out.WriteString(s.p.placeholders.token(*found))
		case quote == '"', quote == 0 && strings.Contains(found.value, " "):
			out.WriteString("${" + s.variableFor(*found, variablesByValue) + "}")
		case quote == '\'':
			out.WriteString(`'"$` + s.variableFor(*found, variablesByValue) + `"'`)
		default:
			out.WriteString(`"$` + s.variableFor(*found, variablesByValue) + `"`)
		}
	}
	return out.String()
}

// quoteAfter returns the quote that is open after a stretch of a script, or 0.
func quoteAfter(text string, quote rune) rune {
	escaped := false
	for _, r := range text {
		switch {
		case escaped:
			escaped = false
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		}
	}
	return quote
}

// variablesByValue has, for each value in the app's env, the first variable that has it and that a shell can read.
func (s *service) variablesByValue() map[string]string {
	variablesByValue := map[string]string{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.Spec.Env))) {
		if !notInName.MatchString(name) {
			variablesByValue[s.Spec.Env[name]] = name
		}
	}
	return variablesByValue
}

// variableFor returns a variable that holds just this secret, and adds one if there is none.
func (s *service) variableFor(secret placeholder, variablesByValue map[string]string) string {
	reference := s.p.secretOf(secret)
	if name := variablesByValue[reference]; name != "" {
		return name
	}
	// Under its own name, it could mean something to the image.
	name := "SECRET_" + notInName.ReplaceAllString(secret.name, "_")
	for s.Spec.Env[name] != "" {
		name += "_"
	}
	s.Spec.Env[name] = reference
	variablesByValue[reference] = name
	return name
}
