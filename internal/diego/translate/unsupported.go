package translate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/diego"
)

func (t *translator) noteIsolation(d diego.Definition) {
	t.noteUnenforced("egress_rules", len(d.GetEgressRules()) > 0)
	t.noteUnenforced("volume_mounts", len(d.GetVolumeMounts()) > 0)
	t.noteUnenforced("volume_mounted_files", len(d.GetVolumeMountedFiles()) > 0)
	t.noteUnenforced("network", len(d.GetNetwork().GetProperties()) > 0)
	t.noteUnenforced("max_pids", d.GetMaxPids() > 0)
	t.noteUnenforced("certificate_properties", len(d.GetCertificateProperties().GetOrganizationalUnit()) > 0)
	t.noteUnenforced("trusted_system_certificates_path", d.GetTrustedSystemCertificatesPath() != "")
}

func (t *translator) noteUnenforced(field string, used bool) {
	if used && !slices.Contains(t.unenforced, field) {
		t.unenforced = append(t.unenforced, field)
	}
}

func (t *translator) reject(format string, args ...any) {
	t.problems = append(t.problems, fmt.Sprintf(format, args...))
}

// unsupported says why no cell can run the definition, or is empty.
func (t *translator) unsupported() string {
	all := t.problems
	if len(t.unenforced) > 0 {
		all = append(all, "belay's cells do not enforce "+strings.Join(t.unenforced, ", "))
	}
	return strings.Join(all, "; ")
}
