package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/apiv1/token"
)

func TestAMachineKeepsItsIdentityOnceItHasJoined(t *testing.T) {
	ours, theirs := token.New(strings.Repeat("a", 64)), token.New(strings.Repeat("b", 64))
	server := []string{"127.0.0.1:7400"}
	trying := machine{Version: machineVersion, Name: "one", Addresses: server, Token: token.New(ours.Authority).Text()}
	joined := trying
	joined.Joined = true

	for _, test := range []struct {
		name   string
		stored machine
		given  joinOptions
		// want is the name, and whether the token is kept; or else a part of the error.
		want string
	}{
		{"a first start", machine{}, joinOptions{hostname: "host", addresses: server, token: &ours}, "host, new token"},
		{"no token", machine{}, joinOptions{hostname: "host", addresses: server}, "give it a --token"},
		{"no server", machine{}, joinOptions{hostname: "host", token: &ours}, "--join"},
		{"a bad host name", machine{}, joinOptions{hostname: "(none)", addresses: server, token: &ours},
			"give a --name"},
		{"a join that was cut short", trying, joinOptions{hostname: "host", token: &ours}, "one, same token"},
		{"another name after a refusal", trying, joinOptions{name: "two", token: &ours}, "two, new token"},
		{"another cluster after a refusal", trying, joinOptions{token: &theirs}, "one, new token"},
		{"a later start needs nothing", joined, joinOptions{hostname: "renamed"}, "one, same token"},
		{"another name", joined, joinOptions{name: "two"}, "belongs to the machine one"},
		{"another cluster", joined, joinOptions{token: &theirs}, "belongs to another cluster"},
	} {
		m, err := test.stored.merge(test.given)
		got := m.Name + ", new token"
		if err != nil {
			got = err.Error()
		} else if m.Token == test.stored.Token {
			got = m.Name + ", same token"
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestAMachineFileThatCannotBeReadSaysWhy(t *testing.T) {
	for content, want := range map[string]string{
		`{"version": 2, "token": {}}`: "from a newer belay",
		`{"version": 1}`:              "damaged",
		"":                            "damaged",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, machineFile), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := readMachine(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
