package peers

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/belay-run/belay/bench/rig"
)

// row is one figure of a measure.
type row struct {
	name string
	// more says that more is better.
	more bool
	// against is the peers' row to compare with, for a figure that only belay has.
	against string
}

// results holds each round's value, by subject and row.
type results map[[2]string][]float64

func (r results) add(subject string, f figures) {
	for name, value := range f {
		key := [2]string{subject, name}
		r[key] = append(r[key], value)
	}
}

// print writes a table. Its ratios are above 1 where belay is the better.
func (r results) print(out io.Writer, subjects []string, rows []row) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\t%s\tbelay is better by\n", strings.Join(subjects, "\t"))
	for _, row := range rows {
		cells, own := []string{row.name}, r[[2]string{"belay", row.name}]
		var ratios []string
		for _, subject := range subjects {
			cells = append(cells, spread(r[[2]string{subject, row.name}]))
			if peer := r[[2]string{subject, cmp.Or(row.against, row.name)}]; subject != "belay" && len(peer) > 0 {
				ratio := rig.Median(peer) / rig.Median(own)
				if row.more {
					ratio = 1 / ratio
				}
				ratios = append(ratios, fmt.Sprintf("%.2fx %s", ratio, subject))
			}
		}
		fmt.Fprintf(table, "%s\t%s\n", strings.Join(cells, "\t"), strings.Join(ratios, ", "))
	}
	return table.Flush()
}

func spread(values []float64) string {
	if len(values) == 0 {
		return "-"
	}
	return fmt.Sprintf("%s (%s to %s)", brief(rig.Median(values)), brief(slices.Min(values)), brief(slices.Max(values)))
}

func brief(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
