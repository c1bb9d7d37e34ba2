package containers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

// passStore is where Docker's own helper docker-credential-pass keeps a test's logins.
type passStore struct {
	t        *testing.T
	gpg, dir string
}

func newPassStore(s *site) passStore {
	for _, program := range []string{"docker-credential-pass", "pass", "gpg"} {
		if _, err := exec.LookPath(program); err != nil {
			s.t.Skip("it needs " + program)
		}
	}
	p := passStore{s.t, filepath.Join(s.Dir, "gpg"), filepath.Join(s.Dir, "pass")}
	if err := os.Mkdir(p.gpg, 0o700); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { p.run("", "gpgconf", "--kill", "gpg-agent") })
	p.run("", "gpg", "--batch", "--passphrase", "", "--quick-generate-key", "puller@example.com", "future-default")
	p.run("", "pass", "init", "puller@example.com")
	return p
}

func (p passStore) run(input string, args ...string) {
	p.t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Env, command.Stdin = append(os.Environ(), "GNUPGHOME="+p.gpg, "PASSWORD_STORE_DIR="+p.dir),
		strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v: %s", command, err, output)
	}
}

func (p passStore) keep(r *registry.Registry) {
	p.t.Helper()
	p.run(fmt.Sprintf(`{"ServerURL": %q, "Username": %q, "Secret": %q}`, r.Host, registry.Username, r.Password),
		"docker-credential-pass", "store")
}

func TestACredentialHelperOutlastsAPassword(t *testing.T) {
	for name, config := range map[string]string{
		"secret":  `{"credHelpers": {"HOST": "pass"}}`,
		"machine": `{"credsStore": "pass"}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			store, config := newPassStore(s), strings.ReplaceAll(config, "HOST", s.registry.Host)
			store.keep(s.registry)
			env := []string{
				cluster.Env("GNUPGHOME", store.gpg), cluster.Env("PASSWORD_STORE_DIR", store.dir),
				cluster.Env("DOCKER_CONFIG", s.Dir),
			}
			s.Server(env...)
			s.Cell("one", env...)
			web := cluster.App{Name: "web", Image: s.registry.Push("private/web:1", s.declaring(""))}
			if name == "secret" {
				web.PullSecret = "login"
				s.SetSecret("login", config)
			} else {
				s.dockerConfig(config)
			}
			s.Apply(web)

			s.registry.Rotate()
			s.Start("plan", "-f", s.Manifest(web)).Exits(1).Says("refuses the credentials")
			store.keep(s.registry)
			s.Cell("two", env...)
			s.Run("drain", "one")
			equal(t, "the cell that has pulled it with the new password", s.Settled("web", 1)[0].Cell, "two")
			s.Apply(web).Says("unchanged")
		})
	}
}

// dockerConfig writes the one of the daemons whose DOCKER_CONFIG is the site's folder.
func (s *site) dockerConfig(content string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.Dir, "config.json"), []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func TestWhichLoginAnImageGets(t *testing.T) {
	s := newSite(t)
	s.Server(cluster.Env("DOCKER_CONFIG", s.Dir))
	public, private := s.registry.Push("web:1", s.declaring("")), s.registry.Push("private/team/web:1", s.declaring(""))
	auth := func(path, password string) string {
		return fmt.Sprintf(`"%s%s": {"username": %q, "password": %q}`,
			s.registry.Host, path, registry.Username, password)
	}
	withSecret := func(secret string) *cluster.Command {
		s.SetSecret("login", secret)
		return s.plan(manifestOf("App", private, "pull_secret: login"))
	}
	withSecret(`{"auths": {` + auth("", "wrong") + `, ` + auth("/private/other", "wrong") + `, ` +
		auth("/private/team", s.registry.Password) + `}}`).Exits(0)
	withSecret(`{"credsStore": "absent", "auths": {` + auth("", s.registry.Password) + `}}`).Exits(0)
	withSecret(`{"credsStore": "absent"}`).Exits(1).Says("docker-credential-absent is not in belay's PATH")

	// Whatever is wrong with the machine's own config, a public image does not need it.
	for config, problem := range map[string]string{
		`{"credsStore": "absent"}`:               "docker-credential-absent",
		`{"auths": {` + auth("", "wrong") + `}}`: "refuses the credentials",
		`{`:                                      "config.json",
	} {
		s.dockerConfig(config)
		s.plan(manifestOf("App", public)).Exits(0)
		s.plan(manifestOf("App", private)).Exits(1).Says(problem)
	}
}
