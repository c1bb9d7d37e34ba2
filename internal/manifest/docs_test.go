package manifest

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const repository = "../.."

var (
	yamlBlock = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
	nameField = regexp.MustCompile(`(?m)^ *name:`)
	varUse    = regexp.MustCompile(`\$\{var\.([^}]*)\}`)
)

// sampleVars gives each variable in text a value that suits names, numbers and parts of routes alike.
func sampleVars(text string) map[string]string {
	vars := map[string]string{}
	for _, use := range varUse.FindAllStringSubmatch(text, -1) {
		if vars[use[1]] = "1"; use[1] == "host" {
			vars[use[1]] = "example.com"
		}
	}
	return vars
}

func TestPublishedManifestsLoad(t *testing.T) {
	loaded := 0
	check := func(file, text string) {
		loaded++
		if _, err := loadText(text, sampleVars(text)); err != nil {
			t.Errorf("%s: %v\n%s", file, err, text)
		}
	}
	err := fs.WalkDir(os.DirFS(repository), ".", func(file string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(file, "/")
		switch {
		case err != nil || file == ".":
			return err
		case entry.IsDir() && top != "docs" && top != "examples":
			return fs.SkipDir
		case path.Ext(file) == ".md":
			for _, block := range yamlBlock.FindAllStringSubmatch(readFile(t, filepath.Join(repository, file)), -1) {
				if nameField.MatchString(block[1]) {
					check(file, block[1])
				}
			}
		case top == "examples" && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file)):
			check(file, readFile(t, filepath.Join(repository, file)))
		}
		return nil
	})
	if err != nil || loaded == 0 {
		t.Fatalf("loaded %d manifests, with the error %v", loaded, err)
	}
}
