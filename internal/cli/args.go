package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/core/model"
)

// argument describes a positional argument of a command.
type argument struct {
	name     string
	optional bool
	// check is nil if the command's body parses the argument.
	check func(string) error
	// complete is nil if there is nothing to offer.
	complete completer
}

var (
	appArg         = argument{name: "APP", check: checkApp, complete: appCandidates}
	optionalAppArg = argument{optional: true, check: checkApp, complete: appCandidates}
	cellArg        = argument{name: "CELL", check: checkMachine, complete: cellCandidates}
	// slotArg is APP or APP/INDEX, which parseSlot reads.
	slotArg = argument{name: "APP", complete: slotCandidates}
)

// takes checks a command's arguments.
func takes(wanted ...argument) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) > len(wanted) {
			return usageError(command, "unexpected argument %q", args[len(wanted)])
		}
		if len(args) < len(wanted) && !wanted[len(args)].optional {
			return usageError(command, "%s is missing", wanted[len(args)].name)
		}
		for i, arg := range args {
			if check := wanted[i].check; check != nil {
				if err := check(arg); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// takesMany checks that there is at least one argument.
func takesMany(name string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usageError(command, "%s is missing", name)
		}
		return nil
	}
}

// takesCommand checks for the wanted arguments, then "--", then a command. Without the dashes the command's own
// flags would be taken for belay's.
func takesCommand(wanted ...argument) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		dash := command.ArgsLenAtDash()
		if dash < 0 && len(args) > len(wanted) {
			return usageError(command, "put -- before the command")
		}
		if dash < 0 {
			dash = len(args)
		}
		if err := takes(wanted...)(command, args[:dash]); err != nil {
			return err
		}
		if dash == len(args) {
			return usageError(command, "the command is missing")
		}
		for _, arg := range args[dash:] {
			if !utf8.ValidString(arg) {
				return Usagef("the argument %q is not valid UTF-8", arg)
			}
		}
		return nil
	}
}

// optionalArg returns a command's only argument, or "" if it was left out.
func optionalArg(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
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

// usageError is Usagef, followed by the command's usage line.
func usageError(command *cobra.Command, format string, args ...any) error {
	form := strings.Replace(command.UseLine(), " [flags]", "", 1)
	return Usagef("%s; the form is: %s", fmt.Sprintf(format, args...), form)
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

func parseInstances(text string) (int32, error) {
	return parseNumber("instance count", text, 0, model.MaxInstances)
}

// parseNumber reads decimal digits only: as a flag, pflag would take 010 for eight.
func parseNumber(what, text string, lowest, highest int32) (int32, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || int32(n) < lowest || int32(n) > highest {
		return 0, Usagef("the %s %q is not a whole number from %d to %d", what, text, lowest, highest)
	}
	return int32(n), nil
}
