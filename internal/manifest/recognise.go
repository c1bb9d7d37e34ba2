package manifest

import (
	"io"
	"os"
	"regexp"
	"slices"
	"syscall"

	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

var (
	kubeKeys = []string{"apiVersion", "data", "immutable", "items", "metadata", "spec", "status", "stringData", "type"}
	firstKey = regexp.MustCompile(`\A(?:[\s{]|[#%].*|---)*["']?(\w*)`)
)

// Recognise reports whether a file is a manifest, by its name and the outline of its documents. It need not be a
// valid one, and its variables need no values. One that cannot be read is not.
func Recognise(path string) bool {
	if !hasManifestName(path) {
		return false
	}
	text := readIfSmall(path)
	// A folder may hold thousands of other such files, and parsing is slow.
	first := &yamldoc.Node{Key: firstKey.FindStringSubmatch(text)[1]}
	if isUnknownField(first) && !slices.Contains(kubeKeys, first.Key) {
		return false
	}
	var reader yamldoc.Reader
	found := false
	for root := range reader.Parse(path, text) {
		found = isManifest(root)
		if !found {
			break
		}
	}
	return found && len(reader.Problems) == 0
}

// readIfSmall returns a file's text. It is empty for a file that is too large, is not text or cannot be read.
func readIfSmall(path string) string {
	// It may be a link to anything.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if text, problem := yamldoc.Decode(data); err == nil && problem == nil {
		return text
	}
	return ""
}

func isUnknownField(n *yamldoc.Node) bool {
	return !isHeader(n) && findField(appFields, n.Key).name == ""
}

// isManifest reports whether a document has the outline of one that belay reads.
func isManifest(root *yamldoc.Node) bool {
	if kinds.All.IsKubernetes(root) {
		kind := root.Entry("kind").Raw
		if items := root.Entry("items"); kind == "List" && items != nil {
			isOther := func(item *yamldoc.Node) bool { return !isManifest(item) }
			return len(items.Children) > 0 && !slices.ContainsFunc(items.Children, isOther)
		}
		return kinds.All.Find(kind).Name != "" && root.Has("metadata")
	}
	// A name and an image alone are as likely to be a person and a picture.
	runs := root.Has("command") || root.Has("image") && root.Has("kind", "instances", "routes", "env", "port")
	return root.Has("name") && runs && !slices.ContainsFunc(root.Children, isUnknownField)
}
