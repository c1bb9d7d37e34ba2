package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
	sourcetree "github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

func TestOnlyAnUnchangedOlderRevisionKeepsItsEnvFiles(t *testing.T) {
	hash := func(files map[string]string) hashedSource {
		dir := t.TempDir()
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		tree, err := sourcetree.Scan(t.Context(), dir, "", sourcetree.Limits(), manifest.Recognise)
		if err != nil {
			t.Fatal(err)
		}
		source, err := tree.Hash(t.Context(), func(int64) {})
		if err != nil {
			t.Fatal(err)
		}
		return hashedSource{tree: tree, source: source}
	}
	deployed := hash(map[string]string{"serve": "1", ".env": "A=1", sourcetree.IgnoreFile: "!.env"}).source
	for name, c := range map[string]struct {
		serve, env, user string
		defaults         model.Defaults
		want             bool
	}{
		"unchanged":       {serve: "1", env: "A=1", want: true},
		"another file":    {serve: "2", env: "A=1"},
		"another .env":    {serve: "1", env: "A=2"},
		"another setting": {serve: "1", env: "A=1", user: "web"},
		"newer defaults":  {serve: "1", env: "A=1", defaults: model.NewestDefaults},
	} {
		h := hash(map[string]string{"serve": c.serve, ".env": c.env})
		kept, same := deployedWithEnvFiles(t.Context(), h, &apiv1.Change{
			Before: &model.Manifest{Spec: &model.Spec{Source: deployed, Defaults: c.defaults}},
			After:  &model.Manifest{Spec: &model.Spec{Source: h.source, User: c.user, Defaults: model.NewestDefaults}},
		})
		if same != c.want || same && kept.source.GetDigest() != deployed.GetDigest() {
			t.Errorf("%s: it keeps them: %v, as %v", name, same, kept.source)
		}
	}
}
