package translate

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/bbs/diego"
	"github.com/belay-run/belay/internal/model"
)

// rootFS returns the stack or the image that a root file system names, and the download of its layer if it has one.
func (t *translator) rootFS(d diego.Definition) (stack string, image *model.Image, layer []*model.Step) {
	root, err := url.Parse(d.GetRootFs())
	switch {
	case err == nil && root.Scheme == "docker":
		image = &model.Image{Name: imageName(root), Username: d.GetImageUsername(), Password: d.GetImagePassword()}
		if model.ValidateImageName(image.Name) != nil {
			t.obstruct("rootfs is not of the form docker://REGISTRY/REPOSITORY#TAG")
			return "", nil, nil
		}
		return "", image, nil
	case err != nil || root.Opaque == "" || root.Scheme != "preloaded" && root.Scheme != "preloaded+layer":
		t.obstruct("rootfs is not of the form preloaded:NAME or docker://REGISTRY/REPOSITORY#TAG")
		return "", nil, nil
	}
	if query := root.Query(); root.Scheme == "preloaded+layer" && query.Has("layer") {
		action := &diego.DownloadAction{From: query.Get("layer"), To: query.Get("layer_path")}
		if digest := query.Get("layer_digest"); digest != "" {
			action.ChecksumAlgorithm, action.ChecksumValue = "sha256", digest
		}
		layer = append(layer, t.download(action))
	}
	return root.Opaque, nil, layer
}

// imageName reads a URL whose host may be empty, and whose fragment is a tag or a digest.
func imageName(root *url.URL) string {
	name := strings.TrimPrefix(root.Host+root.Path, "/")
	switch {
	case root.Fragment == "":
		return name
	case strings.Contains(root.Fragment, ":"):
		return name + "@" + root.Fragment
	}
	return name + ":" + root.Fragment
}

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
