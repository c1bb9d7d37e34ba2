package main

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli"
)

// invocation finds where belay begins a command of a shell's line.
var invocation = regexp.MustCompile(`(^ *|[|&;] |\(|\bsudo |=\S+ )belay\b`)

// commandLines gives the arguments of each belay in an example.
func commandLines(t *testing.T, example string) (lines [][]string) {
	for line := range strings.SplitSeq(strings.ReplaceAll(example, "\\\n", ""), "\n") {
		line, _, _ = strings.Cut(line, " # ")
		for _, at := range invocation.FindAllStringIndex(line, -1) {
			rest := line[at[1]:]
			if line[at[0]] == '(' {
				rest, _, _ = strings.Cut(rest, ")")
			}
			args, err := shellwords.Parse(rest)
			if err != nil {
				t.Errorf("%s: %v", line, err)
			}
			lines = append(lines, args)
		}
	}
	return lines
}

// parse does all with a command line but run it, and returns which command it is.
func parse(args []string) (string, error) {
	command, rest, err := cli.Root(daemons()...).Find(args)
	if err != nil {
		return "", err
	}
	command.InitDefaultHelpFlag()
	if err := command.ParseFlags(rest); err != nil {
		return "", err
	}
	return command.CommandPath(), cmp.Or(command.ValidateArgs(command.Flags().Args()), command.ValidateRequiredFlags(),
		command.ValidateFlagGroups())
}

func TestEveryHelpHasAnExampleThatParses(t *testing.T) {
	var check func(*cobra.Command)
	check = func(command *cobra.Command) {
		path := command.CommandPath()
		shown := false
		for _, args := range commandLines(t, command.Example) {
			found, err := parse(args)
			if err != nil {
				t.Errorf("%s: the example %q: %v", path, args, err)
			}
			shown = shown || strings.HasPrefix(found+" ", path+" ")
		}
		if !shown || !strings.Contains(command.UsageString(), command.Example) {
			t.Errorf("the help of %s has no example of it", path)
		}
		for _, child := range command.Commands() {
			check(child)
		}
	}
	check(cli.Root(daemons()...))
}

func TestWrongExamplesDoNotParse(t *testing.T) {
	for _, example := range []string{
		"belay restrat web", "id=$(belay ps --wide)", "./render | belay scale web",
		"belay cell --token a --token-file b",
	} {
		lines := commandLines(t, example)
		if len(lines) != 1 {
			t.Fatalf("%s: found %q", example, lines)
		}
		if _, err := parse(lines[0]); err == nil {
			t.Errorf("%s parses", example)
		}
	}
}

func TestOtherSystemsRefuseEachDaemonByName(t *testing.T) {
	for _, daemon := range daemons() {
		root := cli.Root(cli.UnsupportedDaemons()...)
		root.SetArgs([]string{daemon.Name(), "app.yaml", "--data-dir", "data"})
		err := root.Execute()
		if err == nil || !strings.Contains(err.Error(), "`belay "+daemon.Name()+"` needs Linux") {
			t.Errorf("%s: %v", daemon.Name(), err)
		}
	}
	sameName := func(a, b *cobra.Command) bool { return a.Name() == b.Name() }
	if !slices.EqualFunc(daemons(), cli.UnsupportedDaemons(), sameName) {
		t.Error("the stand-ins are not those of the daemons")
	}
}
