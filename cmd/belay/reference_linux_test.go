package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay-run/belay/internal/cli"
)

var update = flag.Bool("update", false, "rewrite docs/reference/commands.md")

const referencePath = "../../docs/reference/commands.md"

func TestCommandReferenceIsCurrent(t *testing.T) {
	want := commandReference()
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(string(got), want); diff != "" {
		t.Errorf("the page is stale; run `go test ./cmd/belay -run Reference -update` (-page +code)\n%s", diff)
	}
}

func TestCommandReferenceIsTheSameForEveryUser(t *testing.T) {
	before := commandReference()
	t.Chdir(t.TempDir())
	for _, name := range []string{"HOME", "USER", "XDG_STATE_HOME", "BELAY_CONFIG", "COLUMNS"} {
		t.Setenv(name, "/other")
	}
	for _, match := range environmentVariable.FindAllStringSubmatch(before, -1) {
		t.Setenv(match[1], "/other")
	}
	if diff := gocmp.Diff(before, commandReference()); diff != "" {
		t.Errorf("the page depends on the environment:\n%s", diff)
	}
}

const referenceIntroduction = `# Commands

<!-- Generated from the commands' help. To rewrite it: go test ./cmd/belay -run Reference -update -->

This page has the same text as ` + "`belay COMMAND --help`" + `. [The command line](cli.md) covers what all commands
share: how they find their server, how they wait, and their exit codes. [JSON output](json.md) lists the fields.

| Group | Command | What it does |
|---|---|---|
`

// commandReference renders the whole tree of commands as Markdown.
func commandReference() string {
	root := cli.Root(daemons()...)
	var index, sections strings.Builder
	for _, group := range root.Groups() {
		title := strings.TrimSuffix(group.Title, ":")
		fmt.Fprintf(&sections, "\n## %s\n", title)
		for _, top := range root.Commands() {
			if top.GroupID != group.ID {
				continue
			}
			for _, command := range withSubcommands(top) {
				writeCommand(&sections, command)
				if command.HasSubCommands() {
					continue
				}
				path := command.CommandPath()
				fmt.Fprintf(&index, "| %s | [`%s`](#%s) | %s |\n",
					title, strings.TrimPrefix(path, "belay "), strings.ReplaceAll(path, " ", "-"), command.Short)
				title = ""
			}
		}
	}
	return referenceIntroduction + index.String() + sections.String()
}

func withSubcommands(command *cobra.Command) []*cobra.Command {
	if command.Hidden {
		return nil
	}
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, withSubcommands(child)...)
	}
	return all
}

func writeCommand(page *strings.Builder, command *cobra.Command) {
	fmt.Fprintf(page, "\n### %s\n\n", command.CommandPath())
	if !command.HasSubCommands() {
		fmt.Fprintf(page, "```text\n%s\n```\n\n", command.UseLine())
	}
	for paragraph := range strings.SplitSeq(cmp.Or(command.Long, command.Short+"."), "\n\n") {
		if strings.HasPrefix(paragraph, "    ") {
			fmt.Fprintf(page, "```text\n%s\n```\n\n", unindent(paragraph, "    "))
		} else {
			fmt.Fprintf(page, "%s\n\n", markdown(paragraph))
		}
	}
	if command.HasAvailableLocalFlags() {
		page.WriteString("| Flag | Default | Meaning |\n|---|---|---|\n")
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				page.WriteString(flagRow(flag))
			}
		})
		page.WriteString("\n")
	}
	fmt.Fprintf(page, "```sh\n%s\n```\n", unindent(command.Example, "  "))
}

func unindent(text, indent string) string {
	return strings.ReplaceAll("\n"+text, "\n"+indent, "\n")[1:]
}

var (
	// describedDefault ends the usage of a flag whose default is worked out when the command runs.
	describedDefault    = regexp.MustCompile(` \(default:? (.*)\)$`)
	environmentVariable = regexp.MustCompile(`\$([A-Z][A-Z_]+)`)
	// codeInProse matches what the help writes bare or in double quotes, and Markdown sets as code.
	codeInProse = regexp.MustCompile(`"[^"]*"|\$\{[^}]+\}|\$[A-Z_]+|\B--?[a-z][a-z-]*|\b\w+_\w+\b`)
)

func flagRow(flag *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(flag)
	name := "`" + strings.TrimSpace("--"+flag.Name+" "+value) + "`"
	if flag.Shorthand != "" {
		name = "`-" + flag.Shorthand + "`, " + name
	}
	var initial string
	if match := describedDefault.FindStringSubmatch(usage); match != nil {
		initial = markdown(match[1])
		usage = strings.TrimSuffix(usage, match[0])
	} else if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
		initial = "`" + flag.DefValue + "`"
	}
	cell := strings.NewReplacer("|", `\|`).Replace
	return fmt.Sprintf("| %s | %s | %s |\n", cell(name), cell(initial), cell(markdown(capitalize(usage))))
}

func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func markdown(help string) string {
	return codeInProse.ReplaceAllStringFunc(help, func(code string) string {
		return "`" + cmp.Or(strings.Trim(code, `"`), code) + "`"
	})
}
