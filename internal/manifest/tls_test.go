package manifest

import (
	"strings"
	"testing"
)

func loadTLS(settings string) (Bundle, error) {
	return Load([]string{"-"}, strings.NewReader("name: web\ncommand: [app]\n"+settings), nil)
}

func TestTLSIsWrittenAsItWasRead(t *testing.T) {
	for _, setting := range []string{"tls: auto\n", "tls:\n  cert: web-cert\n  key: web-key\n"} {
		for _, app := range []string{"routes: [web.test]\n", "kind: StatefulApp\nexpose_members: web.test\n"} {
			bundle, err := loadTLS(app + setting)
			if err != nil {
				t.Fatal(err)
			}
			if got := Format(bundle.Apps[0]); !strings.Contains(got, setting) {
				t.Errorf("no %q in:\n%s", setting, got)
			}
		}
	}
}

func TestTLSThatCannotWorkIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"routes: [web.test]\ntls: true":      `stdin:4: tls: unknown value "true"; write auto or`,
		"routes: [web.test]\ntls: {cert: a}": "it needs a cert and a key",

		"routes: [web.test]\ntls: {cert: a, key: '-----BEGIN abc'}": "tls.key: this is not a secret's name",

		"routes: ['tcp://:5000']\ntls: auto": "no route with a host",
		"routes: ['*.web.test']\ntls: auto":  `"*.web.test", which is a wildcard`,
		"routes: ['[::1]/api']\ntls: auto":   "which is an IP address",
		"routes: [a_b.test]\ntls: auto":      "which has an underscore",
	} {
		_, err := loadTLS(settings)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "BEGIN") {
			t.Errorf("%s:\n got %v\nwant %s", settings, err, want)
		}
	}
}
