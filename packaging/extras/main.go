// Command extras writes what a package installs beside the binary, as it lies under /usr/share: the man pages,
// the shells' completions and the schema of manifests. All come from the binary's own code.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/daemon"
	"github.com/belay-run/belay/internal/manifest"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: extras DIR VERSION")
		os.Exit(2)
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "extras:", err)
		os.Exit(1)
	}
}

func write(dir, version string) error {
	root := cli.Root(daemon.Commands()...)
	var bash, zsh, fish bytes.Buffer
	err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh),
		root.GenFishCompletion(&fish, true))
	if err != nil {
		return err
	}
	files := map[string][]byte{
		"bash-completion/completions/belay":    bash.Bytes(),
		"zsh/vendor-completions/_belay":        zsh.Bytes(),
		"fish/vendor_completions.d/belay.fish": fish.Bytes(),
		"belay/manifest.schema.json":           manifest.Schema(),
	}
	for pending := []*cobra.Command{root}; len(pending) > 0; pending = append(pending[1:], visible(pending[0])...) {
		files["man/man1/"+pageName(pending[0])+".1"] = manPage(pending[0], version)
	}

	for name, content := range files {
		path := filepath.Join(dir, name)
		//nolint:gosec // They are for every user of the machine.
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
