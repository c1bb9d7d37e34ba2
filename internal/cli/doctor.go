package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli/doctor"
	"github.com/belay-run/belay/internal/cli/screen"
)

func doctorCommand() *cobra.Command {
	var here doctorFlags
	command := defineWithJSON(&cobra.Command{
		Use:   "doctor",
		Short: "Check the cluster, and say how to mend what is wrong",
		Long: `Check every server, cell and router: whether they reach each other, their firewalls,
clocks, disks, ports, cgroups, containerd, certificates and versions, and PostgreSQL's
durability settings. It also names the apps that are down or degraded, or that still
have old defaults. Each finding names the machine or the app, the cause and the mend.

If no server answers, or belay has never run here, it checks this machine instead.
It exits 1 if there is a failure, and 0 if there are only warnings.`,
		Example:    "  belay doctor\n  belay doctor -o json\n  belay doctor --data-dir /var/lib/belay --http :80",
		SuggestFor: []string{"check", "health", "diagnose"},
		Args:       takes(),
	}, func(ctx context.Context, s *session, _ []string) error {
		if err := here.check(); err != nil {
			return err
		}
		findings := doctor.Judge(gatherFacts(ctx, here))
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
	})
	flags := command.Flags()
	flags.StringVar(&here.dataDir,
		"data-dir", "", "with no server: the `DIR` whose disk is checked (default: the config's, or belay's default)")
	flags.StringVar(&here.api,
		"api", "127.0.0.1:7400", "with no cluster yet: the `ADDR` that should be free for the API")
	flags.StringVar(&here.http,
		"http", "127.0.0.1:8080", "with no cluster yet: the `ADDR` that should be free for the router")
	return command
}

type findingJSON struct {
	Check    string `json:"check"`
	Severity string `json:"severity"`
	Machine  string `json:"machine"`
	Cause    string `json:"cause"`
	Mend     string `json:"mend"`
}

func toFindingJSON(f doctor.Finding) findingJSON {
	return findingJSON{Check: f.Check, Severity: f.Severity.String(), Machine: f.Machine, Cause: f.Cause, Mend: f.Mend}
}

func countSeverity(findings []doctor.Finding, severity doctor.Severity) (n int) {
	for _, f := range findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// findingLines shows the first few of the findings that share a mend, and then that. A width of zero wraps nothing.
func findingLines(findings []doctor.Finding, width int) (lines []screen.Line) {
	const margin = len("warning  reachability  ")
	styles := [...]screen.Style{
		doctor.OK:      screen.Green,
		doctor.Note:    screen.Dim,
		doctor.Warning: screen.Yellow,
		doctor.Failure: screen.Red,
	}
	blank := screen.Line{screen.Plain.Text(strings.Repeat(" ", margin))}
	add := func(head screen.Line, style screen.Style, text string) {
		pieces := []string{text}
		if width > 2*margin {
			pieces = screen.Wrap(text, width-margin)
		}
		for _, piece := range pieces {
			lines, head = append(lines, append(head[:len(head):len(head)], style.Text(piece))), blank
		}
	}
	for rest := findings; len(rest) > 0; {
		first, n := rest[0], 1
		for n < len(rest) && rest[n].Check == first.Check && rest[n].Severity == first.Severity &&
			rest[n].Mend == first.Mend {
			n++
		}
		shown := min(n, 5)
		if first.Severity == doctor.Note && first.Check != doctor.DefaultsCheck {
			shown = 1
		}
		for _, f := range rest[:shown] {
			text := f.Cause
			if f.Machine != "" {
				text = f.Machine + ": " + text
			}
			add(screen.Line{
				styles[f.Severity].Textf("%-9s", f.Severity), screen.Plain.Textf("%-14s", f.Check),
			}, screen.Plain, text)
		}
		if n > shown {
			add(blank, screen.Dim, fmt.Sprintf("and %d more like that, which -o json lists", n-shown))
		}
		if first.Mend != "" {
			add(blank, screen.Cyan, "→ "+first.Mend)
		}
		rest = rest[n:]
	}

	var sums []string
	for _, severity := range []doctor.Severity{doctor.Failure, doctor.Warning} {
		if n := countSeverity(findings, severity); n > 0 {
			sums = append(sums, plural(n, severity.String()))
		}
	}
	return append(lines, nil, screen.Line{
		screen.Bold.Text(cmp.Or(strings.Join(sums, " and "), "Nothing is wrong") + "."),
	})
}
