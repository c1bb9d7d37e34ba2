package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func pageName(command *cobra.Command) string {
	return strings.ReplaceAll(command.CommandPath(), " ", "-")
}

func visible(command *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(command.Commands()), func(child *cobra.Command) bool {
		return !child.IsAvailableCommand()
	})
}

// escapeMarkdown keeps a help text from being read as Markdown.
var escapeMarkdown = strings.NewReplacer(
	`\`, `\\`, "*", `\*`, "_", `\_`, "`", "\\`", "[", `\[`, "<", `\<`, "|", `\|`, "~", `\~`, "&", `\&`,
).Replace

// manPage does not use cobra's doc package, which shows a flag by its default, as in --file=[], and not by the name
// of its value.
func manPage(command *cobra.Command, version string) []byte {
	var page strings.Builder
	section := func(title, text string) {
		if text != "" {
			fmt.Fprintf(&page, "\n# %s\n%s\n", title, text)
		}
	}
	name := pageName(command)
	fmt.Fprintf(&page, "%% %q \"1\" \"\" \"belay %s\" \"belay manual\"\n", strings.ToUpper(name), version)
	section("NAME", name+" - "+escapeMarkdown(command.Short))

	form := strings.TrimPrefix(command.UseLine(), command.CommandPath())
	others := ""
	for _, child := range visible(command) {
		form = " COMMAND ..."
		others += fmt.Sprintf("**%s**(1)\n: %s\n\n", pageName(child), escapeMarkdown(child.Short))
	}
	section("SYNOPSIS", "**"+command.CommandPath()+"**"+escapeMarkdown(form))
	section("DESCRIPTION", description(command))
	section("COMMANDS", others)
	section("OPTIONS", options(command))
	section("EXAMPLES", "```\n"+strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")[1:]+"\n```")
	if command.HasParent() {
		section("SEE ALSO", "**"+pageName(command.Parent())+"**(1)")
	} else {
		section("FILES", files)
	}
	return md2man.Render([]byte(page.String()))
}

const files = `/etc/default/belay, belay-server, belay-cell, belay-router
: The settings of the systemd units of those names.

/var/lib/belay
: Their data folders.

/usr/share/doc/belay/docs
: The manual. Start with README.md.`

func description(command *cobra.Command) string {
	if command.Long == "" {
		return escapeMarkdown(command.Short) + "."
	}
	paragraphs := strings.Split(command.Long, "\n\n")
	for i, text := range paragraphs {
		if !strings.HasPrefix(text, "    ") { // That is shown as it is.
			paragraphs[i] = escapeMarkdown(strings.ReplaceAll(text, "\n", " "))
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

func options(command *cobra.Command) (text string) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		if flag.Shorthand != "" {
			text += "**-" + flag.Shorthand + "**, "
		}
		text += "**--" + flag.Name + "**"
		value, usage := pflag.UnquoteUsage(flag)
		if value != "" {
			text += " *" + escapeMarkdown(value) + "*"
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		text += "\n: " + escapeMarkdown(usage) + "\n\n"
	})
	return text
}
