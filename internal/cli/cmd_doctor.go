package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli/doctor"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

// doctorFlags say what belay would use on this machine.
type doctorFlags struct{ dataDir, api, http string }

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the cluster, and say how to fix what is wrong",
		Long: `Check every server, cell and router: whether they reach each other, their firewalls,
clocks, disks, ports, cgroups, containerd, certificates and versions, and PostgreSQL's
durability settings. It also names the apps that are down or degraded, or that still
have old defaults. Each finding names the machine or the app, the cause and the fix.

If no server answers, or belay has never run here, it checks this machine instead. The
defaults of --api and --http are those of "belay up".

It exits 1 if there is a failure, and 0 if there are only warnings.`,
		Example:    "  belay doctor\n  belay doctor -o json\n  belay doctor --data-dir /var/lib/belay --http :80",
		SuggestFor: []string{"check", "health", "diagnose"},
	}
	var f doctorFlags
	flags := command.Flags()
	flags.StringVar(&f.dataDir, "data-dir", "",
		"with no server: the `DIR` whose disk is checked (default: the config's, or belay's default)")
	flags.StringVar(&f.api, "api", "127.0.0.1:7400", "with no cluster yet: the `ADDR` that should be free for the API")
	flags.StringVar(&f.http, "http", "127.0.0.1:8080",
		"with no cluster yet: the `ADDR` that should be free for the router")
	return defineWithJSON(command, f.run)
}

func (f *doctorFlags) run(ctx context.Context, s *session, _ []string) error {
	listens := []doctor.Listen{{Flag: "api", Address: f.api}, {Flag: "http", Address: f.http}}
	for _, l := range listens {
		_, port, err := net.SplitHostPort(l.Address)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
			return Usagef("--%s: %s is not a host and a port, such as 127.0.0.1:7400", l.Flag, model.Quote(l.Address))
		}
	}
	findings := doctor.Diagnose(gatherFacts(ctx, f.dataDir, listens))
	if s.json {
		screen.JSON(s.out, mapSlice(findings, toFindingJSON))
	} else {
		width := 0
		if s.out.Live() {
			width, _ = s.out.Size()
		}
		s.out.Print(findingLines(findings, width)...)
	}
	if countSeverity(findings, doctor.Failure) > 0 {
		return &exitError{code: exitFailure}
	}
	return nil
}

func countSeverity(findings []doctor.Finding, severity doctor.Severity) (n int) {
	for _, f := range findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

var severityStyles = [...]screen.Style{
	doctor.OK:      screen.Green,
	doctor.Note:    screen.Dim,
	doctor.Warning: screen.Yellow,
	doctor.Failure: screen.Red,
}

// findingLines shows the first few of the findings that share a fix, and then the fix. A width of zero wraps nothing.
func findingLines(findings []doctor.Finding, width int) (lines []screen.Line) {
	const margin = len("warning  reachability  ")
	blank := screen.Line{plain(strings.Repeat(" ", margin))}
	add := func(head screen.Line, style screen.Style, text string) {
		pieces := []string{text}
		if width > 2*margin {
			pieces = screen.Wrap(text, width-margin)
		}
		for _, piece := range pieces {
			lines = append(lines, append(slices.Clip(head), style.Text(piece)))
			head = blank
		}
	}
	for rest := findings; len(rest) > 0; {
		first := rest[0]
		n := 1
		for n < len(rest) && sameFix(rest[n], first) {
			n++
		}
		shown := min(n, 5)
		if first.Severity == doctor.Note && first.Check != doctor.DefaultsCheck {
			shown = 1
		}
		head := screen.Line{severityStyles[first.Severity].Textf("%-9s", first.Severity), plainf("%-14s", first.Check)}
		for _, f := range rest[:shown] {
			text := f.Cause
			if f.Machine != "" {
				text = f.Machine + ": " + text
			}
			add(head, screen.Plain, text)
		}
		if n > shown {
			add(blank, screen.Dim, fmt.Sprintf("and %d more like that, which -o json lists", n-shown))
		}
		if first.Fix != "" {
			add(blank, screen.Cyan, "→ "+first.Fix)
		}
		rest = rest[n:]
	}

	var totals []string
	for _, severity := range []doctor.Severity{doctor.Failure, doctor.Warning} {
		if n := countSeverity(findings, severity); n > 0 {
			totals = append(totals, plural(n, severity.String()))
		}
	}
	summary := cmp.Or(strings.Join(totals, " and "), "Nothing is wrong")
	return append(lines, nil, screen.Line{screen.Bold.Text(summary + ".")})
}

func sameFix(a, b doctor.Finding) bool {
	return a.Check == b.Check && a.Severity == b.Severity && a.Fix == b.Fix
}
