package cli

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/core/model"
)

// takes checks a command's arguments against their names. Those in brackets may be left out.
func takes(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return Usagef("unexpected argument %q; the form is: %s", args[len(names)], usageForm(command))
		}
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return Usagef("%s is missing; the form is: %s", names[len(args)], usageForm(command))
		}
		return nil
	}
}

// takesCommand checks for the named arguments, then "--", then a command. Without the dashes the command's own
// flags would be taken for belay's.
func takesCommand(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		dash := command.ArgsLenAtDash()
		if dash < 0 && len(args) > len(names) {
			return Usagef("put -- before the command; the form is: %s", usageForm(command))
		}
		if dash < 0 {
			dash = len(args)
		}
		if err := takes(names...)(command, args[:dash]); err != nil {
			return err
		}
		if dash == len(args) {
			return Usagef("the command is missing; the form is: %s", usageForm(command))
		}
		for _, arg := range args[dash:] {
			if !utf8.ValidString(arg) {
				return Usagef("the argument %q is not valid UTF-8", arg)
			}
		}
		return nil
	}
}

// needsCommand is the body of a command that only has others under it.
func needsCommand(example string) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return Usagef("%s needs a command, such as %s", command.Name(), example)
		}
		names := mapSlice(command.Commands(), (*cobra.Command).Name)
		last := len(names) - 1
		return Usagef("unknown command %q for %q; use %s or %s",
			args[0], command.CommandPath(), strings.Join(names[:last], ", "), names[last])
	}
}

func usageForm(command *cobra.Command) string {
	return strings.Replace(command.UseLine(), " [flags]", "", 1)
}

func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return Usagef("%w", err)
}

// existingName is wider than the names that a manifest may give, since the BBS API allows more.
var existingName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_-]{1,200}$`) })

func checkExisting(kind, name string) error {
	if !existingName().MatchString(name) {
		return Usagef("%s is not a valid %s; use up to 200 letters, digits, hyphens and underscores",
			model.Quote(name), kind)
	}
	return nil
}

func checkApp(name string) error { return checkExisting("app name", name) }

func checkTask(id string) error { return checkExisting("task ID", id) }

func checkMachine(name string) error { return asUsage(model.ValidateMachineName(name)) }

// parseSlot reads APP or APP/INDEX.
func parseSlot(text string) (app string, index *int32, err error) {
	app, number, indexed := strings.Cut(text, "/")
	if err := checkApp(app); err != nil || !indexed {
		return app, nil, err
	}
	n, err := parseNumber("index", number, 0, model.MaxInstances-1)
	return app, &n, err
}

// parseMember reads APP/INDEX, and returns it as slotName writes it.
func parseMember(text string) (string, error) {
	app, index, err := parseSlot(text)
	if err != nil {
		return "", err
	}
	if index == nil {
		return "", Usagef("%[1]s names no member; write APP/INDEX, such as %[1]s/0", app)
	}
	return slotName(app, *index), nil
}

func parseRevision(text string) (int32, error) {
	return parseNumber("revision", text, 1, math.MaxInt32)
}

func parseInstances(text string) (int32, error) {
	return parseNumber("instance count", text, 0, model.MaxInstances)
}

// parseNumber reads decimal digits only: as a flag, pflag would take 010 for eight.
func parseNumber(what, text string, lowest, limit int32) (int32, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || int32(n) < lowest || int32(n) > limit {
		return 0, Usagef("the %s %q is not a whole number from %d to %d", what, text, lowest, limit)
	}
	return int32(n), nil
}
