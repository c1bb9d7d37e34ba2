package importer

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"

	"go.yaml.in/yaml/v4"
)

// scope is what a Compose file's variables and relative paths are resolved against.
type scope struct {
	env    variables
	folder string
	// envFiles names the files that includes have added to env. It tells two scopes apart.
	envFiles string
}

// namedFile is a file that another one includes or extends.
type namedFile struct {
	path string
	role role
	scope
	at position
}

var remote = regexp.MustCompile(`^([a-z][a-z0-9+.-]*://|git@|github\.com/)`)

// resolve fills in the variables of a text that the scanner itself has to understand.
func (s *scanner) resolve(text string) string {
	// compose-go reports a fault when it meets the text itself.
	filled, _ := substitute(text, s.lookUp(s.env))
	return filled
}

// localPath resolves a path that a file names.
func (s *scanner) localPath(about noteTarget, written string) string {
	path := s.resolve(written)
	if remote.MatchString(path) {
		s.fail(about.inputError(about.key+": belay fetches nothing", "download the file, and name your copy"))
	}
	return resolvePath(s.folder, path)
}

// include reads an item of include. It reads the item's env files too, so that compose-go meets no fault in them,
// which it would report with the value.
func (s *scanner) include(about noteTarget, item *yaml.Node) {
	var value any
	if item.Decode(&value) != nil {
		return
	}
	fields, long := value.(map[string]any)
	if !long {
		fields = map[string]any{"path": value}
	}
	paths := s.localPaths(about, fields["path"])
	if len(paths) == 0 {
		return
	}
	inner := scope{env: s.env, folder: filepath.Dir(paths[0]), envFiles: s.envFiles}
	if folders := s.localPaths(about, fields["project_directory"]); len(folders) > 0 {
		inner.folder = folders[0]
	}
	envFiles := s.localPaths(about, fields["env_file"])
	if beside := filepath.Join(inner.folder, ".env"); len(envFiles) == 0 && exists(beside) {
		envFiles = []string{beside}
	}
	s.charge(about.position, len(s.env)/copiesPerValue, 0)
	own := variables{}
	for _, path := range envFiles {
		if s.firstError != nil || path == os.DevNull || missing(path) {
			continue
		}
		f, err := readNamed(path)
		if err == nil && s.charge(about.position, 0, len(f.text)) {
			err = s.parseEnv(f, own, s.env.get)
		}
		s.fail(err)
		inner.envFiles += "\n" + path
	}
	if len(own) > 0 {
		for name, v := range own {
			s.includedEnv[name+"="+s.placeholders.reveal(v.text)] = v
		}
		maps.Copy(own, s.env)
		inner.env = own
	}
	for _, path := range paths {
		s.named = append(s.named, namedFile{path, includedFile, inner, about.position})
	}
}

// localPaths resolves one path or a list of them.
func (s *scanner) localPaths(about noteTarget, value any) (paths []string) {
	list, several := value.([]any)
	if !several {
		list = []any{value}
	}
	for _, item := range list {
		if text, ok := item.(string); ok {
			paths = append(paths, s.localPath(about, text))
		}
	}
	return paths
}

// scanNamed scans a file that another names, unless that was done already.
func (s *scanner) scanNamed(named namedFile) error {
	id := fmt.Sprint(named.role, named.path, named.folder, named.envFiles)
	if size, scanned := s.sizes[id]; scanned || missing(named.path) {
		// compose-go reports missing files and cycles itself. It copies any other file each time that it is named.
		s.charge(named.at, size/copiesPerValue, 0)
		return s.firstError
	}
	next, err := readNamed(named.path)
	if err != nil {
		return err
	}
	before := s.values
	s.sizes[id] = 0
	if err := s.file(next, named.role, named.scope); err != nil {
		return err
	}
	s.sizes[id] = s.values - before
	if named.role == includedFile {
		s.charge(named.at, s.sizes[id]/checksPerValue, 0)
	}
	return s.firstError
}
