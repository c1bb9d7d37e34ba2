package translate

import (
	"net/url"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// rootFS returns the stack or the image that a root file system names, and the download of its layer if it has one.
func (t *translator) rootFS(d diego.Definition) (stack string, image *model.Image, layer []*model.Step) {
	root, err := url.Parse(d.GetRootFs())
	switch {
	case err == nil && root.Scheme == "docker":
		image = &model.Image{Name: imageName(root), Username: d.GetImageUsername(), Password: d.GetImagePassword()}
		if model.ValidateImageName(image.Name) != nil {
			t.reject("rootfs is not of the form docker://REGISTRY/REPOSITORY#TAG")
			return "", nil, nil
		}
		return "", image, nil
	case err != nil || root.Opaque == "" || root.Scheme != "preloaded" && root.Scheme != "preloaded+layer":
		t.reject("rootfs is not of the form preloaded:NAME or docker://REGISTRY/REPOSITORY#TAG")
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
