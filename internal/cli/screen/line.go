// Package screen is the one way from text to a user's terminal or pipe. Whatever a Line or a JSON value
// holds is shown as text: the only escape sequences that a Printer writes are its own, on a terminal.
//
// It imports no other package of belay.
package screen

import (
	"fmt"
	"strings"

	"github.com/rivo/uniseg"
)

// Style is how a span looks where there is colour.
type Style string

// The styles, as the parameters of their escape sequences.
const (
	Plain   Style = ""
	Bold    Style = "1"
	Dim     Style = "2"
	Red     Style = "31"
	Green   Style = "32"
	Yellow  Style = "33"
	Blue    Style = "34"
	Magenta Style = "35"
	Cyan    Style = "36"
)

// Span is text in one style. It can only be made through Visible.
type Span struct {
	text  string
	style Style
}

// Text makes a span in this style.
func (s Style) Text(text string) Span { return Span{text: Visible(text), style: s} }

// Textf makes a span in this style, as fmt.Sprintf would.
func (s Style) Textf(format string, args ...any) Span { return s.Text(fmt.Sprintf(format, args...)) }

// Line is one line of output, without its end.
type Line []Span

// Linef makes a plain line, as fmt.Sprintf would.
func Linef(format string, args ...any) Line { return Line{Plain.Textf(format, args...)} }

// String is the line without its styles.
func (l Line) String() string { return string(l.append(nil, false)) }

// Width is how many columns the line takes.
func (l Line) Width() int { return uniseg.StringWidth(untab(l.String())) }

func (l Line) append(to []byte, colour bool) []byte {
	for _, span := range l {
		if colour && span.style != Plain && span.text != "" {
			to = fmt.Appendf(to, "\x1b[%sm%s\x1b[0m", span.style, span.text)
		} else {
			to = append(to, span.text...)
		}
	}
	return to
}

// untab gives text a width that does not depend on where it starts.
func untab(text string) string { return strings.ReplaceAll(text, "\t", " ") }

// Cut shortens the line to at most width columns, and marks the cut.
func (l Line) Cut(width int) Line {
	fits := l.Width() <= width
	var cut Line
	for _, span := range l {
		span.text = untab(span.text)
		if !fits {
			head, rest := split(span.text, width-1)
			if rest != "" {
				if width > 0 {
					head += "…"
				}
				return append(cut, Span{text: head, style: span.style})
			}
			width -= uniseg.StringWidth(head)
		}
		cut = append(cut, span)
	}
	return cut
}

// Wrap breaks text into pieces of at most width columns, between words where it can.
func Wrap(text string, width int) []string {
	var pieces []string
	for text = untab(Visible(text)); text != ""; {
		head, rest := split(text, max(width, 2)) // The widest characters take two columns.
		if head == "" {
			head, rest, _, _ = uniseg.FirstGraphemeClusterInString(text, -1)
		}
		if space := strings.LastIndexByte(head, ' '); space > 0 && rest != "" && rest[0] != ' ' {
			head, rest = head[:space], text[space:]
		}
		pieces = append(pieces, head)
		text = strings.TrimLeft(rest, " ")
	}
	return pieces
}

// split parts text after as many whole characters as fit in width columns.
func split(text string, width int) (head, rest string) {
	state := -1
	for rest = text; rest != ""; {
		_, next, columns, nextState := uniseg.FirstGraphemeClusterInString(rest, state)
		width -= columns
		if width < 0 {
			break
		}
		rest, state = next, nextState
	}
	return text[:len(text)-len(rest)], rest
}
