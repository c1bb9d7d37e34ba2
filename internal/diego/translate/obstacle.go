package translate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/diego"
)

func (t *translator) noteIsolation(d diego.Definition) {
	t.need("egress_rules", len(d.GetEgressRules()) > 0)
	t.need("volume_mounts", len(d.GetVolumeMounts()) > 0)
	t.need("volume_mounted_files", len(d.GetVolumeMountedFiles()) > 0)
	t.need("network", len(d.GetNetwork().GetProperties()) > 0)
	t.need("max_pids", d.GetMaxPids() > 0)
	t.need("certificate_properties", len(d.GetCertificateProperties().GetOrganizationalUnit()) > 0)
	t.need("trusted_system_certificates_path", d.GetTrustedSystemCertificatesPath() != "")
}

func (t *translator) need(field string, used bool) {
	if used && !slices.Contains(t.unenforced, field) {
		t.unenforced = append(t.unenforced, field)
	}
}

func (t *translator) obstruct(format string, args ...any) {
	t.obstacles = append(t.obstacles, fmt.Sprintf(format, args...))
}

// obstacle says why no cell can run the definition, or is empty.
func (t *translator) obstacle() string {
	all := t.obstacles
	if len(t.unenforced) > 0 {
		all = append(all, "belay's cells do not enforce "+strings.Join(t.unenforced, ", "))
	}
	return strings.Join(all, "; ")
}
