package screen

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/term"
)

func TestVisibleSpellsOutControlCharacters(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext, 日本語, é, 👩\u200d🚀, \ufffd": "plain\ttext, 日本語, é, 👩\u200d🚀, \ufffd",
		"\x1b[2J\x1b]0;title\a":                 `\x1b[2J\x1b]0;title\a`,
		"one\rtwo\nthree\b\x00\x7f":             `one\rtwo\nthree\b\x00\x7f`,
		"\u009b31m \x9b31m":                     `\u009b31m \x9b31m`,
		"\u202egnp.exe\u2066\u200f\u061c":       `\u202egnp.exe\u2066\u200f\u061c`,
		"a\u2028b\u2029":                        `a\u2028b\u2029`,
	} {
		if got := Visible(text); got != want {
			t.Errorf("Visible(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestOutputDropsOnlyColours(t *testing.T) {
	got := Line{Output("\x1b[1;31merror\x1b[0m \x1b[2J\r")}.String()
	if want := `error \x1b[2J`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// awkward yields the same 500 texts each time, made of what is hard to show.
func awkward(yield func(string) bool) {
	parts := []string{
		"a", "word ", " ", "\t", "日本", "e\u0301", "👩\u200d🚀", "\x1b", "[", "31m", "\r", "\n", "\x7f", "\u009b",
		"\u202e", `"`, `\`,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var text strings.Builder
		for range random.IntN(20) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		if !yield(text.String()) {
			return
		}
	}
}

const harmful = "\x1b\r\x7f\u009b\u202e"

func TestNoTextActsOnATerminal(t *testing.T) {
	for text := range awkward {
		var out bytes.Buffer
		NewPrinter(&out).Print(Line{Red.Text(text), Output(text)})
		if strings.ContainsAny(out.String(), harmful) || strings.Count(out.String(), "\n") != 1 {
			t.Fatalf("%q was printed as %q", text, &out)
		}
	}
}

func TestJSONIsSafeAndExact(t *testing.T) {
	for text := range awkward {
		var out bytes.Buffer
		JSON(NewPrinter(&out), text)
		var got string
		err := json.Unmarshal(out.Bytes(), &got)
		if err != nil || got != text || strings.ContainsAny(out.String(), harmful) {
			t.Fatalf("%q was printed as %q: %v", text, &out, err)
		}
	}
}

func TestCutAndWrapFit(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	for text := range awkward {
		for _, width := range []int{2, 3, 7, 30} {
			cut := (Line{Bold.Text("ab"), Plain.Text(text)}).Cut(width)
			if cut.Width() > width || !utf8.ValidString(cut.String()) {
				t.Fatalf("%q cut to %d is %q", text, width, cut)
			}
			pieces := Wrap(text, width)
			for _, piece := range pieces {
				if Linef("%s", piece).Width() > width {
					t.Fatalf("%q wrapped at %d has %q", text, width, piece)
				}
			}
			if squeeze(strings.Join(pieces, "")) != squeeze(Visible(text)) {
				t.Fatalf("%q wrapped at %d is %q", text, width, pieces)
			}
		}
	}
}

func TestWrapBreaksBetweenWordsAndCutMarksTheCut(t *testing.T) {
	got := append(Wrap("no cell has enough memory", 11), Linef("日本語です").Cut(6).String(), Linef("fits").Cut(4).String())
	if diff := cmp.Diff([]string{"no cell has", "enough", "memory", "日本…", "fits"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTableAlignsWideTextAndLeavesOutUntitledColumns(t *testing.T) {
	var out bytes.Buffer
	rows := [][]Span{
		{Green.Text("日本語"), {}, Plain.Text("left out"), Plain.Text("1")},
		{Plain.Text("a\tb"), Plain.Text("west\n"), {}, Plain.Text("22")},
	}
	NewPrinter(&out).Print(Table([]string{"NAME", "ZONE", "", "N"}, rows, func(row []Span) []Span { return row })...)
	want := `NAME    ZONE    N
日本語  -       1
a b     west\n  22
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

// onTerminal returns what reaches a terminal of 11 columns and 3 rows.
func onTerminal(t *testing.T, use func(p *Printer, resize func(columns uint16))) string {
	t.Helper()
	outer, inner, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer outer.Close()
	defer inner.Close()
	if _, err := term.MakeRaw(int(inner.Fd())); err != nil {
		t.Fatal(err)
	}
	resize := func(columns uint16) {
		if err := pty.Setsize(inner, &pty.Winsize{Rows: 3, Cols: columns}); err != nil {
			t.Fatal(err)
		}
	}
	resize(11)
	use(NewPrinter(inner), resize)
	fmt.Fprint(inner, "\x00")
	var got []byte
	for !bytes.HasSuffix(got, []byte{0}) {
		next := make([]byte, 1)
		if _, err := io.ReadFull(outer, next); err != nil {
			t.Fatal(err)
		}
		got = append(got, next...)
	}
	return string(got[:len(got)-1])
}

func TestDrawingFitsAndIsReplaced(t *testing.T) {
	t.Setenv("TERM", "xterm")
	got := onTerminal(t, func(p *Printer, resize func(uint16)) {
		p.Draw([]Line{Linef("much too long"), Linef("two"), Linef("no room")})
		p.Draw([]Line{Linef("0123456789")})
		resize(4)
		p.Print(Linef("done"))
	})
	want := "much too …\x1b[K\ntwo\x1b[K\n\x1b[J" + "\r\x1b[2A0123456789\x1b[K\n\x1b[J" + "\r\x1b[3A\x1b[Jdone\n"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEnvironmentLimitsStyle(t *testing.T) {
	for _, c := range []struct{ term, noColour, want string }{
		{"xterm", "", "\x1b[31mlive: true\x1b[0m\n"},
		{"xterm", "1", "live: true\n"},
		{"dumb", "", "live: false\n"},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColour)
		got := onTerminal(t, func(p *Printer, _ func(uint16)) { p.Print(Line{Red.Textf("live: %t", p.Live())}) })
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
