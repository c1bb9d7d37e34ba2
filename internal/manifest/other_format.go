package manifest

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/envfile"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

const writeManifest = "belay cannot read it, so write a manifest with a name, and an image or a source and a command"

// otherFormats are files that people deploy with, and that are neither manifests, Procfiles nor Compose files. One is
// known by its name, or by its first line after any comments, if no manifest or Procfile could start so.
var otherFormats = []struct {
	name, start *regexp.Regexp
	what, fix   string
}{
	{
		regexp.MustCompile(`(?i)^(docker|container)file($|[._-])|\.dockerfile$`),
		regexp.MustCompile(`^(FROM|ARG) +[^\s:]`),
		"a Dockerfile", "belay builds no images: build and push it, then name it as the image in a manifest and " +
			"give that to `belay apply -f`",
	},
	{
		envfile.Name, regexp.MustCompile(`^(export +)?[A-Z][A-Z0-9_]*=`),
		"an env file", "give it to `belay import` as --env-file, beside a Procfile or a Compose file",
	},
	{regexp.MustCompile(`(?i)\.(nomad|hcl)$`), regexp.MustCompile(`^job +"`), "a Nomad job", writeManifest},
	{regexp.MustCompile(`(?i)\.toml$`), nil, "a TOML file", writeManifest},
	{regexp.MustCompile(`(?i)\.service$`), regexp.MustCompile(`^\[(Unit|Service)\]`), "a systemd unit", writeManifest},
	{nil, regexp.MustCompile(`^applications: *$`), "a Cloud Foundry manifest", writeManifest},
}

// OtherFormat says what a file is and what to do, if it is of a well-known kind that belay does not read.
func OtherFormat(path, text string) *yamldoc.Problem {
	first := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line != "---" && !strings.HasPrefix(line, "#") {
			first = line
			break
		}
	}
	// Any file may hold a manifest, whatever it is called.
	hasKey := yamlKey.MatchString(first)
	for _, format := range otherFormats {
		byName := format.name != nil && !hasKey && format.name.MatchString(filepath.Base(path))
		if byName || format.start != nil && format.start.MatchString(first) {
			return &yamldoc.Problem{Cause: "this is " + format.what, Fix: format.fix}
		}
	}
	return nil
}

var yamlKey = regexp.MustCompile(`^([{%]|--- |["']?[\w.<-]+["']? *:)`)

// NotForImport says what to do with a file that is a manifest or a Kubernetes document. It is nil for any other.
func NotForImport(text string) *yamldoc.Problem {
	for root := range new(yamldoc.Reader).Parse("", text) {
		switch {
		case root.Has("services", "include"):
			return nil
		case isManifest(root) || root.Has("name") && root.Has("image", "command", "kind"):
			return &yamldoc.Problem{
				Line:  root.Line,
				Cause: "this is a manifest, and needs no import",
				Fix:   "give it to `belay apply -f`",
			}
		case kinds.All.IsKubernetes(root):
			return &yamldoc.Problem{
				Line:  root.Line,
				Cause: "this is a Kubernetes " + yamldoc.Printable(root.Entry("kind").Raw),
				Fix:   kube.FixWorkload,
			}
		}
		return nil
	}
	return nil
}
