package screen

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// Printer writes to one stream. After a write fails it writes nothing more, and Err says why. It is not
// safe for concurrent use.
type Printer struct {
	to     io.Writer
	fd     int
	live   bool
	colour bool
	// drawn holds the widths of the lines that the next write replaces.
	drawn []int
	err   error
}

// NewPrinter uses colour and redraws only if to is a terminal, and as far as TERM and NO_COLOR allow.
func NewPrinter(to io.Writer) *Printer {
	p := &Printer{to: to}
	if file, ok := to.(*os.File); ok {
		p.fd = int(file.Fd())
		p.live = term.IsTerminal(p.fd) && os.Getenv("TERM") != "dumb"
		p.colour = p.live && os.Getenv("NO_COLOR") == ""
	}
	return p
}

// Live reports whether Draw may be used.
func (p *Printer) Live() bool { return p.live }

// Err is the first failure to write.
func (p *Printer) Err() error { return p.err }

// Size is the room that a drawing has. It leaves out the last column, where terminals disagree about
// wrapping, and the row that the cursor rests on.
func (p *Printer) Size() (width, height int) {
	width, height, _ = term.GetSize(p.fd) // Without an answer both are zero.
	return max(cmp.Or(width, 80)-1, 1), max(cmp.Or(height, 24)-1, 1)
}

// Print writes lines that stay, in place of the drawing if there is one.
func (p *Printer) Print(lines ...Line) {
	data := p.rewind()
	if len(data) > 0 {
		data = append(data, eraseBelow...)
	}
	for _, line := range lines {
		data = append(line.append(data, p.colour), '\n')
	}
	p.write(data)
}

// Printf writes one plain line, as Print does.
func (p *Printer) Printf(format string, args ...any) { p.Print(Linef(format, args...)) }

const (
	eraseRight = "\x1b[K"
	eraseBelow = "\x1b[J"
)

// Draw shows lines until the next Draw or Print, cut to fit. It changes no mode of the terminal, so there
// is none to restore however the process ends.
func (p *Printer) Draw(lines []Line) {
	width, height := p.Size()
	data := p.rewind()
	for _, line := range lines[:min(len(lines), height)] {
		line = line.Cut(width)
		// Overwriting, unlike erasing first, does not flicker.
		data = append(line.append(data, p.colour), eraseRight+"\n"...)
		p.drawn = append(p.drawn, line.Width())
	}
	p.write(append(data, eraseBelow...))
}

// rewind forgets the drawing, and returns what moves the cursor to its start.
func (p *Printer) rewind() []byte {
	if len(p.drawn) == 0 {
		return nil
	}
	room, _ := p.Size()
	rows := 0
	for _, width := range p.drawn {
		rows += max(1, (width+room)/(room+1)) // A window that has narrowed has wrapped the line.
	}
	p.drawn = nil
	return fmt.Appendf(nil, "\r\x1b[%dA", rows)
}

// Verbatim writes data as it is, for a program to read. A terminal gets it as lines of text instead.
func (p *Printer) Verbatim(data []byte) {
	if _, isFile := p.to.(*os.File); !isFile || !term.IsTerminal(p.fd) {
		p.write(data)
		return
	}
	for line := range bytes.Lines(data) {
		p.Print(Linef("%s", string(bytes.TrimSuffix(line, []byte("\n")))))
	}
}

// JSON writes a value, indented.
func JSON[T any](p *Printer, value T) { encode(p, "  ", []T{value}) }

// JSONLines writes each value on a line of its own.
func JSONLines[T any](p *Printer, values []T) { encode(p, "", values) }

func encode[T any](p *Printer, indent string, values []T) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	for _, value := range values {
		p.err = cmp.Or(p.err, encoder.Encode(value))
	}
	p.write(escapeJSON(data.Bytes()))
}

func (p *Printer) write(data []byte) {
	if p.err == nil && len(data) > 0 {
		_, p.err = p.to.Write(data)
	}
}
