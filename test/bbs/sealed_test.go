package bbs

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"code.cloudfoundry.org/bbs/models"

	"github.com/belay-run/belay/test/cluster"
)

func TestNoStoreOrBackupShowsASecretOrRunInformation(t *testing.T) {
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			s := &site{Cluster: cluster.New(t), t: t, authority: newAuthority(t), user: "nobody"}
			ip := s.NewIP()
			cert, key := s.authority.issue(ip)
			flags := []string{"--bbs", ip + ":8889", "--bbs-ca", s.authority.file, "--bbs-cert", cert, "--bbs-key", key}
			var db *cluster.Postgres
			if database == "PostgreSQL" {
				db = s.Postgres()
				flags = append(flags, "--db", db.URL)
			}
			server := s.Server(flags...)
			s.url = "https://" + ip + ":8889"
			s.client = s.clientOf(s.authority)

			set := s.Prepare(server.Config, "secret", "set", "name-of-a-secret")
			set.Stdin = strings.NewReader("value-of-a-secret")
			must(t, set.Run())
			must(t, s.client.DesireLRP(log, trace, &models.DesiredLRP{
				ProcessGuid: "name-of-an-lrp", Domain: domain, RootFs: rootFS, Instances: 1,
				Action: models.WrapAction(s.shell("value-in-an-action")),
				EnvironmentVariables: []*models.EnvironmentVariable{{
					Name:  "VCAP_SERVICES",
					Value: "value-in-the-environment",
				}},
				MetricTags: map[string]*models.MetricTagValue{"source_id": {Static: "web"}},
			}))
			backup := filepath.Join(s.Dir, "belay.backup")
			s.Run("backup", backup)

			places := map[string]string{
				"the backup": contents(t, backup),
				"the store":  contents(t, filepath.Join(server.Dir, "state.db*")),
			}
			if db != nil {
				places["the store"] = db.Dump()
			}
			for place, raw := range places {
				// Records' names are not encrypted, which shows that the search can find something.
				for text, want := range map[string]bool{
					"name-of-a-secret": true,
					"name-of-an-lrp":   true,
					"value-of-":        false,
					"value-in-":        false,
				} {
					found := strings.Contains(raw, text) || strings.Contains(raw, hex.EncodeToString([]byte(text)))
					if found != want {
						t.Errorf("%s shows %q: %t", place, text, found)
					}
				}
			}
		})
	}
}

// contents joins the files that match a pattern.
func contents(t *testing.T, pattern string) string {
	t.Helper()
	var all []byte
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		all = append(all, data...)
	}
	return string(all)
}
