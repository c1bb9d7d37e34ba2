package importer

import (
	"cmp"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/envfile"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// movedFile is a config or a secret, which belay puts under $BELAY_FILES and nowhere else.
type movedFile struct {
	key          *key
	target, name string
	// mentions finds the target in a text.
	mentions *regexp.Regexp
	// rewritten says that some text mentioned the target, and was given the new path.
	rewritten bool
}

// files carries over configs and secrets.
func (s *service) files() {
	for i, k := range s.key.get("configs").items() {
		use := s.config.Configs[i]
		s.file(k, "configs", use.Source, path.Join("/", cmp.Or(use.Target, use.Source)),
			types.FileObjectConfig(s.p.Configs[use.Source]))
	}
	for i, k := range s.key.get("secrets").items() {
		use := s.config.Secrets[i]
		s.file(k, "secrets", use.Source, resolvePath("/run/secrets", cmp.Or(use.Target, use.Source)),
			types.FileObjectConfig(s.p.Secrets[use.Source]))
	}
}

func (s *service) file(k *key, section, source, target string, object types.FileObjectConfig) {
	k.consumeEach("source", "target")
	definition := s.p.root.get(section, source)
	definition.consumeEach("file", "content", "environment", "external", "name", types.SecretConfigXValue)
	value, from := s.p.contentOf(object)
	var content string
	switch isText := value != nil && utf8.Valid(value) && !strings.Contains(string(value), "\x00"); {
	case isText && section == "configs" && (s.p.InlineSecrets || !envfile.Is(object.File)):
		c := rewriter{service: s, about: s.about(k)}
		content = s.p.withSecretRefs(c.about, c.rewriteAddresses(s.p.exposeAddresses(string(value))))
	case isText && s.p.InlineSecrets:
		content = model.Escape(string(value))
	case value == nil:
		content = s.p.secret(source, Secret{From: from})
	default:
		content = s.p.secret(source, Secret{From: from, Value: []byte(s.p.placeholders.reveal(string(value)))})
	}
	// Each keeps its whole path, so that no two collide and files of one folder stay together.
	name := strings.TrimPrefix(strings.TrimPrefix(path.Clean(target), "/run/"), "/")
	s.p.set(s.about(k), s.Spec, func(spec *model.Spec) { spec.Files[name] = &model.File{Content: content} })
	if s.Spec.Files[name] != nil {
		mentions := regexp.MustCompile(`(^|[^\w./$-]|file://)` + regexp.QuoteMeta(target) + `($|[^\w./-])`)
		s.moved = append(s.moved, &movedFile{key: k, target: target, name: name, mentions: mentions})
	}
}

// contentOf returns what a config or a secret holds, or nil if that is not on this machine, and where it is from.
func (p *project) contentOf(object types.FileObjectConfig) (value []byte, from string) {
	switch {
	case bool(object.External):
		return nil, yamldoc.Printable("the external " + object.Name)
	case object.Environment != "":
		v, set := p.rootEnv[object.Environment]
		if !set {
			return nil, yamldoc.Printable(object.Environment + ", which is not set")
		}
		return []byte(v.text), yamldoc.Printable(object.Environment + " in " + v.from.String())
	case object.File == "":
		return []byte(object.Content), "the Compose file"
	}
	from = yamldoc.Printable("the file " + displayPath(object.File))
	if missing(object.File) {
		return nil, from + ", which is not there"
	}
	value, err := readBytes(object.File)
	p.fail(err)
	if !p.charge(p.main.at(0), 0, len(value)) {
		return nil, from
	}
	return value, from
}

// relocate points a text at the new place of each file that it mentions.
func (s *service) relocate(text string) string {
	for _, f := range s.moved {
		if !strings.Contains(text, f.target) {
			continue
		}
		text = replace(f.mentions, text, func(groups []string) string {
			f.rewritten = true
			return groups[1] + s.p.placeholders.reference("${BELAY_FILES}") + "/" + f.name + groups[2]
		})
	}
	return text
}

func (s *service) noteMovedFiles() {
	for _, f := range s.moved {
		if !f.rewritten {
			s.remark(f.key, "the file is at $BELAY_FILES/%s and not at %s; point the app there", f.name, f.target)
		}
	}
}
