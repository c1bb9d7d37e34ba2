package cli

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

// Wherever the connection breaks, and however often, the lines shown are those of an unbroken stream.
func TestLogsResumeWithNoGapOrRepeat(t *testing.T) {
	var all []*apiv1.LogLine
	write := func(instance string, seconds int) {
		all = append(all, &apiv1.LogLine{
			Instance: instance,
			Time:     ago(-time.Duration(seconds) * time.Second),
			Text:     fmt.Append(nil, len(all)),
		})
	}
	write("a", -90)
	write("a", -2)
	write("b", -1)
	stored := len(all)
	write("a", 1)
	write("a", 1) // Two lines of one write.
	write("a", 5)
	write("b", 3) // Its cell is late.
	write("c", 60)
	write("a", 61)
	write("c", 61)

	answer := func(query *apiv1.LogQuery) []*apiv1.LogLine {
		lines := slices.Clone(all)
		if query.Tail != nil {
			lines = lines[stored-int(query.GetTail()):]
		}
		return slices.DeleteFunc(lines, func(l *apiv1.LogLine) bool {
			return !l.GetTime().AsTime().After(query.GetSince().AsTime())
		})
	}
	for _, query := range []*apiv1.LogQuery{{}, {Tail: new(int32(0))}, {Tail: new(int32(1))}} {
		want := answer(query)
		for first := range all {
			for second := range all {
				cursor := newLogCursor(query, noon)
				var got []*apiv1.LogLine
				for _, limit := range []int{first, second, len(all)} {
					lines := answer(cursor.open())
					got = append(got, slices.DeleteFunc(lines[:min(limit, len(lines))], cursor.repeats)...)
				}
				if !slices.Equal(got, want) {
					t.Fatalf("query {%v}, broken after %d and %d lines:\ngot  %v\nwant %v",
						query, first, second, got, want)
				}
			}
		}
	}
}

func TestALogLineLosesItsColoursAndSpellsOutOtherEscapes(t *testing.T) {
	line := &apiv1.LogLine{Index: 7, Time: ago(0), Text: []byte("\x1b[32mok\x1b[0m\t\xff\x1b]52;c;eA==\a")}
	expect(t, logLine("web", line, true).String(), "2030-01-02T12:00:00.000Z web/7 | ok\t"+`\xff\x1b]52;c;eA==\a`)
}
