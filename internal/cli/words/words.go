// Package words shortens lists for the messages of the commands, the doctor and the importer. It is pure.
package words

import (
	"fmt"
	"strings"
)

// FirstFew joins up to limit names and counts the rest, as in "a, b, c and 2 more".
func FirstFew(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
