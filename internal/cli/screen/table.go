package screen

import "strings"

// Table lines rows up under a header. An empty cell shows as "-", so that awk finds every column.
func Table(header []string, rows [][]Span) []Line {
	titles := make([]Span, len(header))
	for i, title := range header {
		titles[i] = Bold.Text(title)
	}
	rows = append([][]Span{titles}, rows...)

	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], Line{cell}.Width())
		}
	}
	lines := make([]Line, len(rows))
	for r, row := range rows {
		for i, cell := range row {
			cell.text = untab(cell.text)
			if cell.text == "" {
				cell = Dim.Text("-")
			}
			lines[r] = append(lines[r], cell)
			if i < len(row)-1 {
				lines[r] = append(lines[r], Span{text: strings.Repeat(" ", widths[i]-Line{cell}.Width()+2)})
			}
		}
	}
	return lines
}
