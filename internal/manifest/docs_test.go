package manifest

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/secrets"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

const repository = "../.."

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	// A block of any language counts as a manifest if it has one of these, so that none escapes by a wrong label.
	manifestField = regexp.MustCompile(`(?m)^(kind|command|instances|routes): `)
	kindLine      = regexp.MustCompile(`(?ms)^(.*?^metadata:.*?)^spec:`)
	varUse        = regexp.MustCompile(`\$\{var\.([^}]*)\}`)
)

// notManifests begin the blocks of YAML that are for other programs: Compose and Prometheus.
var notManifests = []string{"services:", "scrape_configs:", "rule_files:", "groups:", "global:"}

// sampleVars gives each variable in text a value that suits names, numbers and parts of routes alike.
func sampleVars(text string) map[string]string {
	vars := map[string]string{}
	for _, use := range varUse.FindAllStringSubmatch(text, -1) {
		vars[use[1]] = "1"
		if use[1] == "host" {
			vars[use[1]] = "example.com"
		}
	}
	return vars
}

func isForAnother(text string) bool {
	for _, start := range notManifests {
		if strings.Contains("\n"+text, "\n"+start) {
			return true
		}
	}
	return false
}

// pageManifests gives a page's manifests by their line. One that is only a spec goes with the page's last whole one.
func pageManifests(page string) map[int]string {
	found, head := map[int]string{}, ""
	for _, at := range fencedBlock.FindAllStringSubmatchIndex(page, -1) {
		language, text := page[at[2]:at[3]], page[at[4]:at[5]]
		if isForAnother(text) || language != "yaml" && language != "yml" && !manifestField.MatchString(text) {
			continue
		}
		if strings.HasPrefix(text, "spec:") {
			text = head + text
		} else if top := kindLine.FindStringSubmatch(text); top != nil {
			head = top[1]
		}
		found[1+strings.Count(page[:at[4]], "\n")] = text
	}
	return found
}

// published gives every manifest in examples/ and in the pages, by where it is.
func published(t *testing.T) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(repository), ".", func(file string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(file, "/")
		switch {
		case err != nil || file == ".":
			return err
		case entry.IsDir() && top != "docs" && top != "examples":
			return fs.SkipDir
		case path.Ext(file) == ".md":
			for line, text := range pageManifests(readFile(t, filepath.Join(repository, file))) {
				found[fmt.Sprintf("%s:%d", file, line)] = text
			}
		case top == "examples" && hasManifestName(file):
			if text := readFile(t, filepath.Join(repository, file)); !isForAnother(text) {
				found[file] = text
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestPublishedManifestsApply(t *testing.T) {
	places := ""
	for place, text := range published(t) {
		places += " " + place
		t.Run(place, func(t *testing.T) {
			if err := cmp.Or(apply(t, text), checkSchema(text)); err != nil {
				t.Errorf("%v\n%s", err, text)
			}
		})
	}
	for _, start := range []string{"README.md:", "docs/reference/apps.md:", "examples/hello/app.yaml"} {
		if !strings.Contains(places, " "+start) {
			t.Errorf("found nothing in %s", start)
		}
	}
}

func TestAManifestThatOnlyAServerRefusesDoesNotApply(t *testing.T) {
	text := minimal + "env: {A: '${app.orders.port.missing}'}\n---\nname: orders\ncommand: [server]\n"
	if _, refused := errors.AsType[*refusal.Error](apply(t, text)); !refused {
		t.Error("it applies")
	}
}

var (
	secretUse = regexp.MustCompile(`\$\{secret\.([^}]*)\}`)
	appUse    = regexp.MustCompile(`\$\{app\.([^.}]*)`)
)

// apply loads a text and applies it to a new cluster, which has the secrets and the other apps that it names.
// What the network would bring is made up: an image's digest, and an upload.
func apply(t *testing.T, text string) error {
	bundle, err := Load([]string{"-"}, strings.NewReader(text), sampleVars(text))
	if err != nil {
		return err
	}
	writer, controller := newCluster(t)
	values, apps := map[string][]byte{}, map[string]bool{}
	for _, app := range bundle.Apps {
		apps[app.Name] = true
	}
	digest := strings.Repeat("0", 64)
	for _, app := range bundle.Apps {
		for _, use := range secretUse.FindAllStringSubmatch(app.String(), -1) {
			values[use[1]] = []byte("value")
		}
		for _, use := range appUse.FindAllStringSubmatch(app.String(), -1) {
			if !apps[use[1]] {
				apps[use[1]] = true
				bundle.Apps = append(bundle.Apps, &model.Manifest{
					Name: use[1],
					Spec: &model.Spec{Command: &model.Command{Shell: "true"}},
				})
			}
		}
		if image := app.Spec.Image; image != nil {
			image.Digest = digestPrefix + digest
			values[image.PullSecret] = []byte("user:password")
		}
		if app.Tls.GetCert() != "" {
			values[app.Tls.Cert], values[app.Tls.Key] = keyPair(t, app.Routes)
		}
		if app.Spec.Source != nil {
			app.Spec.Source = &model.Source{Digest: digest, Size: 1024}
			err = errors.Join(err, writer.Do(t.Context(), func(tx *state.Tx) error {
				claims := map[string]*model.Claim{app.Name: {}}
				maps.Copy(claims, tx.Upload(digest).GetClaims())
				tx.Put(&model.Upload{Digest: digest, Size: 1024, Claims: claims})
				return nil
			}))
		}
	}
	delete(values, "")
	for name, value := range values {
		_, _, refusal := secrets.Set(t.Context(), writer, name, value)
		err = errors.Join(err, refusal)
	}
	_, refusal := commands.New(controller).Apply(t.Context(), bundle.Apps, bundle.Secrets...)
	return errors.Join(err, refusal)
}

func newCluster(t *testing.T) (*state.Writer, *control.Controller) {
	db, err := sqlstore.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	log := slog.New(slog.DiscardHandler)
	writer, err := state.Open(t.Context(), db, log)
	if err != nil {
		t.Fatal(err)
	}
	controller := control.New(writer, log, control.Options{})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx) })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return writer, controller
}

func keyPair(t *testing.T, routes []*model.Route) (certificate, key []byte) {
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	for _, route := range routes {
		template.DNSNames = append(template.DNSNames, route.Host)
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err == nil {
		certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	}
	if err == nil {
		key, err = x509.MarshalPKCS8PrivateKey(private)
	}
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{
		Type:  "CERTIFICATE",
		Bytes: certificate,
	}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}
