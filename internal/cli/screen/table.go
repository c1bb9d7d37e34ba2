package screen

import "strings"

// Table has a row for each item, lined up under a header. A column whose title is empty is left out. An empty cell
// shows as "-", so that awk finds every column.
func Table[Item any](header []string, items []Item, cells func(Item) []Span) []Line {
	rows := make([][]Span, 1+len(items))
	for _, title := range header {
		if title != "" {
			rows[0] = append(rows[0], Bold.Text(title))
		}
	}
	for r, item := range items {
		for i, cell := range cells(item) {
			if header[i] != "" {
				rows[1+r] = append(rows[1+r], cell)
			}
		}
	}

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
