package daemon

import (
	"maps"
	"strings"
	"testing"
)

func TestOnlySecretsLeaveTheCommandLine(t *testing.T) {
	for _, c := range []struct{ line, rest, db string }{
		{"a.yaml --db x --zone a", "a.yaml --zone a", "x"},
		{"--db=x --http :80 --db y=z", "--http :80", "y=z"},
		{"--zone --db db x", "--zone --db db x", ""},
		{"--db-file x -- --db y", "--db-file x -- --db y", ""},
		{"--db=", "--db=", ""},
	} {
		flags, args := upCommand().Flags(), strings.Fields(c.line)
		if err := flags.Parse(args); err != nil {
			t.Fatal(err)
		}
		want := map[string]string{}
		if c.db != "" {
			want["db"] = c.db
		}
		if rest, secrets := withoutSecrets(flags, args); strings.Join(rest, " ") != c.rest ||
			!maps.Equal(secrets, want) {
			t.Errorf("%q becomes %q and %v", c.line, rest, secrets)
		}
	}
}
