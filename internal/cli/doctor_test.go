package cli

import (
	"fmt"
	"testing"

	"github.com/belay-run/belay/internal/doctor"
)

func TestAThousandLikeFindingsTakeAFewLines(t *testing.T) {
	var findings []doctor.Finding
	for i := range 1000 {
		findings = append(findings, doctor.Finding{Check: "containerd", Severity: doctor.Note, Machine: fmt.Sprint("cell ", i), Cause: "no\x1b runc", Mend: "Install it."})
	}
	findings = append(findings, doctor.Finding{Check: "versions", Severity: doctor.Warning, Cause: "the words of this one do not fit on a line"})
	want := `note     containerd    cell 0: no\x1b runc
                       and 999 more like that, which -o json
                       lists
                       → Install it.
warning  versions      the words of this one do not fit on a
                       line

1 warning.`
	if got := joined(findingLines(findings, 60)); got != want {
		t.Errorf("it shows:\n%s\nwant:\n%s", got, want)
	}
}
