package source

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestEnvFilesAreLeftOutUnlessTakenBack(t *testing.T) {
	secret := []string{
		".env", ".ENV.Staging", ".env.local", ".env.production", ".env.production.local",
		".env~", ".env-prod", ".flaskenv", ".dev.vars", ".envrc",
		"prod.env", "prod.env.bak", "a/b/.env", "a/.envrc.local", "back/.env.local", ".envs/.production/.django",
		"c/.env/TOKEN",
	}
	kept := []string{
		".env.example", ".env.local.sample", ".env.dist", "example.env", "env.py", "next.env.d.ts",
		".environment", "env/a",
		"py/.env/pyvenv.cfg", "py/.env/bin/python", "back/.env",
	}
	files := map[string]string{IgnoreFile: "!/back/.env"}
	for _, path := range slices.Concat(secret, kept) {
		files[path] = "A=b"
	}
	dir := folderOf(t, files)
	tree := scan(t, dir)
	for _, path := range slices.Concat(secret, kept) {
		if got := tree.Has(filepath.Join(dir, path)); got != slices.Contains(kept, path) {
			t.Errorf("%s is uploaded: %v", path, got)
		}
	}
	if len(tree.EnvFiles) != len(secret) {
		t.Errorf("only %q are named", tree.EnvFiles)
	}
}

func TestOnlyARuleForItsNameTakesAnEnvFileBack(t *testing.T) {
	for lines, want := range map[string]bool{
		"*\n!app/\n!app/**": false, "!*": false, "!.*": false, "!/app/*": false, "!.env\n.env": false,
		"!.env": true, "!.env*": true, "!**/*.env": true, "*\n!app/\n!/app/.env\n!app/**": true,
	} {
		dir := folderOf(t, map[string]string{IgnoreFile: lines, "app/.env": "A=b", "app/index.html": "hello"})
		if got := scan(t, dir).Has(filepath.Join(dir, "app/.env")); got != want {
			t.Errorf("with %q it is uploaded: %v", lines, got)
		}
	}
}
