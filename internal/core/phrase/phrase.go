// Package phrase builds the parts of sentences that several rules show to users. It is pure.
package phrase

import (
	"fmt"
	"strings"
)

// List joins the first few names and counts the rest, as in "a, b, c and 2 more". It never hides just one name.
func List(names []string, shown int) string {
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Apps lists the names of apps.
func Apps(names []string) string { return List(names, 4) }

// WaitsFor says that something waits for some apps. It is empty if there are none.
func WaitsFor(apps []string) string {
	if len(apps) == 0 {
		return ""
	}
	return "waits for " + Apps(apps) + " to be ready"
}
