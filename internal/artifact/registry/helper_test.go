package registry

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestWhatACredentialHelperMayDo(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	for _, c := range []struct {
		name, script string
		want         Login
		problem      string
	}{
		{
			name:   "good",
			script: `printf '{"Username": "%s", "Secret": "%s"}' "$*" "$(cat)"`,
			want:   Login{"get", "registry.example"},
		},
		{name: "token", script: `echo '{"Username": "<token>", "Secret": "t"}'`, want: Login{Password: "t"}},
		{name: "empty", script: `echo credentials not found in native keychain; exit 1`},
		{
			name:    "fails",
			script:  `echo expired >&2; echo '{"Secret": "hunter2"}'; exit 1`,
			problem: `failed for registry.example: "expired"`,
		},
		{name: "garbled", script: `echo hunter2`, problem: "not valid JSON"},
		{name: "floods", script: `yes hunter2`, problem: "printed more than"},
		{name: "hangs", script: `sleep 600`, problem: "did not answer in time"},
		{name: "absent", problem: "docker-credential-absent is not in belay's PATH"},
		{name: "x/../docker-credential-good", problem: "may have only letters"},
		{name: "good get", problem: "may have only letters"},
	} {
		if c.script != "" {
			err := os.WriteFile(filepath.Join(dir, "docker-credential-"+c.name), []byte("#!/bin/sh\n"+c.script),
				0o755)
			if err != nil {
				t.Fatal(err)
			}
		}
		limit := time.Minute
		if c.name == "hangs" {
			limit = 200 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		login, err := askHelper(ctx, c.name, "registry.example")
		cancel()
		switch {
		case c.problem == "" && (err != nil || login != c.want):
			t.Errorf("%s gives %+v and %v", c.name, login, err)
		case c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem) ||
			strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%s gives the error %v, want %q", c.name, err, c.problem)
		}
	}
}
