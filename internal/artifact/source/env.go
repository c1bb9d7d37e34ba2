package source

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/belay-run/belay/internal/manifest/envfile"
)

// isEnvPath reports whether a path is an env file or a folder of them. A Python virtualenv may have such a name too.
func isEnvPath(path string) bool {
	if !envfile.Is(path) && filepath.Base(path) != ".envs" {
		return false
	}
	return !slices.ContainsFunc([]string{"pyvenv.cfg", "bin/activate", "conda-meta"}, func(sign string) bool {
		_, err := os.Lstat(filepath.Join(path, sign))
		return err == nil
	})
}
