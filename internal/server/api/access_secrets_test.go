package api

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/secrets"
)

var fromPair = &model.Tls{Cert: "pair", Key: "pair"}

// setPair stores a certificate and its key in the secret that fromPair names.
func (c *testCluster) setPair() {
	public, key, err := ed25519.GenerateKey(nil)
	c.ok(err)
	template := &x509.Certificate{
		DNSNames: []string{"web.test", "own.test", "*.web.test"},
		NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	c.ok(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	c.ok(err)
	_, _, err = secrets.Set(c.ctx, c.writer, "pair",
		append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...))
	c.ok(err)
}

func routed(name string, tls *model.Tls, routes ...string) *model.Manifest {
	m := &model.Manifest{Name: name, Tls: tls, Spec: &model.Spec{Command: &model.Command{Shell: "serve"}}}
	for _, text := range routes {
		host, _, _ := strings.Cut(text, "/")
		m.Routes = append(m.Routes, &model.Route{Host: host, Path: text[len(host):]})
	}
	return m
}

func applying(manifests ...*model.Manifest) *apiv1.ApplyRequest {
	return &apiv1.ApplyRequest{Manifests: manifests}
}

// refusal is why a deploy token for some apps, or for all, may not make a call, or else empty.
func (c *testCluster) refusal(apps []string, procedure string, request any) string {
	s := c.writer.Snapshot()
	token := &model.Token{Access: model.Access_ACCESS_DEPLOY, Apps: apps}
	err := checkSecrets(s, token, request)
	if err == nil && len(apps) > 0 {
		err = rules[procedure].scope(s, token, request)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func TestASecretThatIsOnlyInTLSCannotBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClusterWithAuthority(t)
		c.setPair()
		with := func(change func(*model.Spec)) *apiv1.ApplyRequest {
			m := routed("web", fromPair, "web.test")
			change(m.Spec)
			return applying(m)
		}
		env := map[string]string{"KEY": "${secret.pair}"}
		kept, inEnv := with(func(*model.Spec) {}), with(func(s *model.Spec) { s.Env = env })
		_, err := commands.New(c.control).Apply(c.ctx, kept.Manifests)
		c.ok(err)
		const apply = apiv1.ClusterServiceApplyProcedure
		for _, apps := range [][]string{{"web"}, nil} {
			for name, call := range map[string]struct {
				procedure string
				request   any
				refused   bool
			}{
				"keeping it": {apply, kept, false},
				"set":        {apiv1.ClusterServiceSetSecretProcedure, &apiv1.SetSecretRequest{Name: "pair"}, false},
				"get":        {apiv1.ClusterServiceGetSecretProcedure, &apiv1.GetSecretRequest{Name: "pair"}, true},
				"env":        {apply, inEnv, true},
				"a file": {apply,
					with(func(s *model.Spec) { s.Files = map[string]*model.File{"key": {Content: env["KEY"]}} }), true},
				"a pull": {apply, with(func(s *model.Spec) { s.Image = &model.Image{PullSecret: "pair"} }), true},
				"a task": {apiv1.ClusterServiceRunTaskProcedure, &apiv1.RunTaskRequest{App: "web", Env: env}, true},
			} {
				got := c.refusal(apps, call.procedure, call.request)
				if call.refused && !strings.Contains(got, "only in tls") || !call.refused && got != "" {
					t.Errorf("%s, for the apps %v: the refusal is %q", name, apps, got)
				}
			}
		}
		_, err = commands.New(c.control).Apply(c.ctx, inEnv.Manifests)
		c.ok(err)
		if got := c.refusal([]string{"web"}, apiv1.ClusterServiceGetSecretProcedure,
			&apiv1.GetSecretRequest{Name: "pair"}); got != "" {
			t.Errorf("once an admin has given it to the process: %s", got)
		}
	})
}
