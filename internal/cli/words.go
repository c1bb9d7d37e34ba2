package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/belay-run/belay/internal/cli/screen"
)

// enumWord turns APP_STATE_READY into "ready". A value that only a newer server knows is "unknown".
func enumWord(value protoreflect.Enum) string {
	values := value.Descriptor().Values()
	known := values.ByNumber(value.Number())
	if known == nil || known.Number() == 0 {
		return "unknown"
	}
	prefix := strings.TrimSuffix(string(values.ByNumber(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.TrimPrefix(string(known.Name()), prefix))
}

// stateSpan colours a state or a role by how much attention it needs.
func stateSpan(state string) screen.Span { return stateStyle(state).Text(state) }

func stateStyle(state string) screen.Style {
	switch state {
	case "ready", "running", "up", "live", "succeeded":
		return screen.Green
	case "pending", "starting", "updating", "deploying", "degraded", "deleting", "draining", "outgoing",
		"suspect", "removing":
		return screen.Yellow
	case "crashed", "down", "lost", "failed":
		return screen.Red
	case "retiring", "stopped", "drained", "superseded", "discarded":
		return screen.Dim
	default:
		return screen.Plain
	}
}

// plural gives "1 request" or "4,812 requests".
func plural[N int | int32 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// age gives a time that has passed in its largest fitting unit. Another machine's clock may make it negative.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

// formatDuration gives how long something lasted.
func formatDuration(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%dms", max(d, 0).Milliseconds())
	}
	return formatElapsed(d)
}

// formatElapsed gives a time that is running, to a tenth of a second while that matters.
func formatElapsed(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	}
	return d.Truncate(time.Second).String()
}

func slotName(app string, index int32) string { return fmt.Sprintf("%s/%d", app, index) }

// quoteOutput sets an instance's last lines off from belay's own words.
func quoteOutput(output []string) []screen.Line {
	lines := make([]screen.Line, len(output))
	for i, text := range output {
		lines[i] = screen.Line{screen.Dim.Text("  | "), screen.Output(text)}
	}
	return lines
}

// joinLines gives lines as the text of an error.
func joinLines(lines []screen.Line) string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.String()
	}
	return strings.Join(texts, "\n")
}

// firstFew lists names, or the first of many.
func firstFew(names []string) string {
	const limit = 6
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
