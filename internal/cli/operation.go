package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func operationEnded(op *apiv1.Operation) bool {
	return op.GetState() > apiv1.OperationState_OPERATION_STATE_RUNNING
}

func operationSucceeded(op *apiv1.Operation) bool {
	return op.GetState() == apiv1.OperationState_OPERATION_STATE_SUCCEEDED
}

// operationSubject names what an operation concerns.
func operationSubject(op *apiv1.Operation) string {
	return cmp.Or(op.GetApp(), op.GetCell(), "cluster")
}

// labeled starts a line with the name of what it concerns.
func labeled(name string, spans ...screen.Span) screen.Line {
	return append(screen.Line{screen.Bold.Text(name + ":"), screen.Plain.Text(" ")}, spans...)
}

// operationTitle names an operation, as in "deploy of revision 2".
func operationTitle(op *apiv1.Operation) string {
	switch kind := enumWord(op.GetKind()); kind {
	case "deploy":
		return fmt.Sprintf("deploy of revision %d", op.GetRevision())
	case "rollback":
		return fmt.Sprintf("rollback to revision %d", op.GetRevision())
	case "route":
		return "change of routes"
	case "unknown":
		return fmt.Sprintf("operation %d", op.GetId())
	default:
		return kind
	}
}

func fraction(op *apiv1.Operation) string { return fmt.Sprintf("%d/%d", op.GetDone(), op.GetTotal()) }

// progressText gives a running operation's name and how far it is.
func progressText(op *apiv1.Operation) string {
	if op.GetTotal() == 0 {
		return operationTitle(op)
	}
	return operationTitle(op) + ", " + fraction(op) + " done"
}

// waitReasons says why a running operation has not ended.
func waitReasons(op *apiv1.Operation) []string {
	var all []string
	if op.GetError() != "" {
		all = append(all, "failing: "+op.GetError())
	}
	for _, reason := range op.GetWaiting() {
		all = append(all, "waiting: "+reason)
	}
	return all
}

// progressChanges gives the plain lines for what is new in a running operation. At first, before is nil.
func progressChanges(before, after *apiv1.Operation) []screen.Line {
	var lines []screen.Line
	if before == nil || progressText(before) != progressText(after) {
		lines = append(lines, labeled(operationSubject(after), screen.Plain.Text(progressText(after))))
	}
	known := waitReasons(before)
	for _, reason := range waitReasons(after) {
		if !slices.Contains(known, reason) {
			lines = append(lines, labeled(operationSubject(after), screen.Plain.Text(reason)))
		}
	}
	return lines
}

// receipt says how an operation ended, and what the routers counted meanwhile.
func receipt(op *apiv1.Operation) screen.Line {
	outcome := screen.Red.Text(enumWord(op.GetState()) + " after")
	if operationSucceeded(op) {
		outcome = screen.Green.Text("done in")
	}
	lost := screen.Plain
	if op.GetFailed() > 0 {
		lost = screen.Red
	}
	lasted := op.GetFinishedAt().AsTime().Sub(op.GetStartedAt().AsTime())
	line := screen.Line{
		screen.Plain.Text(operationTitle(op) + " "), outcome,
		screen.Plain.Textf(" %s: %s served, ", formatDuration(lasted), plural(op.GetServed(), "request")),
		lost.Text(humanize.Comma(int64(op.GetFailed())) + " failed"),
	}
	if n := op.GetDraining(); n > 0 {
		line = append(line, screen.Plain.Textf(" so far; requests to %s are still in flight, for up to drain_timeout",
			plural(uint64(n), "old instance")))
	}
	if n := op.GetKilled(); n > 0 {
		line = append(line, screen.Plain.Text("; "), screen.Yellow.Text(plural(n, "instance")+" "+killedNotice))
	}
	return line
}

// failureLines says why an operation did not succeed.
func failureLines(op *apiv1.Operation) []screen.Line {
	outcome := enumWord(op.GetState())
	if outcome == "superseded" {
		outcome = "was superseded"
	}
	if op.GetError() != "" {
		outcome += ": " + op.GetError()
	}
	return append([]screen.Line{screen.Linef("%s: %s %s", operationSubject(op), operationTitle(op), outcome)}, quoteOutput(op.GetOutput())...)
}

const frameTime = 100 * time.Millisecond

// progressFrame draws running operations in at most height lines. Each gets its bar before any gets a reason.
func progressFrame(ops []*apiv1.Operation, elapsed time.Duration, width, height int) []screen.Line {
	if len(ops) == 0 || height < 1 {
		return nil
	}
	var lines, rest []screen.Line
	if len(ops) > height {
		rest = []screen.Line{screen.Line{screen.Dim.Textf("… and %d more", len(ops)-height+1)}.Cut(width)}
		ops = ops[:height-1]
	}
	labels, fractions := 0, 0
	for _, op := range ops {
		labels = max(labels, operationLabel(op).Width())
		fractions = max(fractions, len(fraction(op)))
	}
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	spin := screen.Cyan.Textf("%c ", spinner[int(elapsed/frameTime)%len(spinner)])
	spare := height - len(ops) - len(rest)
	for i, op := range ops {
		figures := screen.Line{
			screen.Plain.Textf("  %*s  ", fractions, fraction(op)), screen.Dim.Textf("%5s", formatElapsed(elapsed)),
		}
		room := width - 2 - figures.Width()
		name := operationLabel(op).Cut(room)
		padding := screen.Plain.Text(strings.Repeat(" ", max(min(labels, room)-name.Width(), 0)))
		lines = append(lines, slices.Concat(screen.Line{spin}, name, screen.Line{padding}, progressBar(op, room-labels),
			figures).Cut(width))

		share := (spare + len(ops) - i - 1) / (len(ops) - i)
		details := reasonLines(op, width, share)
		lines = append(lines, details...)
		spare -= len(details)
	}
	return append(lines, rest...)
}

func operationLabel(op *apiv1.Operation) screen.Line {
	return labeled(operationSubject(op), screen.Plain.Text(operationTitle(op)))
}

// progressBar takes at most room columns, and is left out where it would be too short to read.
func progressBar(op *apiv1.Operation, room int) screen.Line {
	length := min(room-2, 24)
	if length < 6 {
		return nil
	}
	filled := min(max(length*int(op.GetDone())/int(max(op.GetTotal(), 1)), 0), length)
	style := screen.Green
	if op.GetError() != "" {
		style = screen.Red
	}
	return screen.Line{
		screen.Plain.Text("  "), style.Text(strings.Repeat("█", filled)),
		screen.Dim.Text(strings.Repeat("░", length-filled)),
	}
}

// reasonLines wraps an operation's reasons into at most height lines.
func reasonLines(op *apiv1.Operation, width, height int) []screen.Line {
	const indent = "    "
	var lines []screen.Line
	for _, reason := range waitReasons(op) {
		margin := indent[:2]
		for _, piece := range screen.Wrap(reason, width-len(indent)) {
			lines = append(lines, screen.Line{screen.Dim.Text(margin + piece)}.Cut(width))
			margin = indent
		}
	}
	if len(lines) <= height {
		return lines
	}
	if height > 1 {
		lines[height-1] = screen.Line{screen.Dim.Textf("  … and %d more lines", len(lines)-height+1)}.Cut(width)
	}
	return lines[:height]
}
