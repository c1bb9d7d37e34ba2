package cli

import (
	"time"

	"github.com/dustin/go-humanize"

	"github.com/belay-run/belay/internal/cli/screen"
)

// progressMeter shows how far a folder has been read: as a bar on a terminal, and elsewhere as a line now and then.
type progressMeter struct {
	to        *screen.Printer
	app, verb string
	total     int64
	every     time.Duration
	shown     time.Time
}

func (s *session) newMeter(h hashedSource, verb string) *progressMeter {
	m := &progressMeter{
		to:    s.progress(),
		app:   h.App.Name,
		verb:  verb,
		total: h.tree.Bytes,
		every: 10 * time.Second,
		shown: time.Now(),
	}
	if m.to.Live() {
		m.every = frameTime
	}
	return m
}

func (m *progressMeter) show(done int64) {
	if time.Since(m.shown) < m.every {
		return
	}
	m.shown = time.Now()
	line := labeled(m.app, plainf("%s its source, %s of %s",
		m.verb, humanize.IBytes(uint64(done)), humanize.IBytes(uint64(m.total))))
	if !m.to.Live() {
		m.to.Print(line)
		return
	}
	m.to.Draw([]screen.Line{append(line, bar(screen.Cyan, done, m.total, barLength)...)})
}

// end takes the bar away.
func (m *progressMeter) end() { m.to.Print() }
