package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/cli/doctor"
	"github.com/belay-run/belay/internal/client"
)

func TestAThousandLikeFindingsTakeAFewLines(t *testing.T) {
	var findings []doctor.Finding
	for i := range 1000 {
		findings = append(findings, doctor.Finding{
			Check:    "containerd",
			Severity: doctor.Note,
			Machine:  fmt.Sprint("cell ", i),
			Cause:    "no\x1b runc",
			Fix:      "Install it.",
		})
	}
	findings = append(findings, doctor.Finding{
		Check:    "versions",
		Severity: doctor.Warning,
		Cause:    "the words of this one do not fit on a line",
	})
	want := `note     containerd    cell 0: no\x1b runc
                       and 999 more like that, which -o json
                       lists
                       → Install it.
warning  versions      the words of this one do not fit on a
                       line

1 warning.`
	if got := joinLines(findingLines(findings, 60)); got != want {
		t.Errorf("it shows:\n%s\nwant:\n%s", got, want)
	}
}

func TestAWrongClockIsToldFromAnAuthorityThatHasExpired(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	for want, ends := range map[doctor.Fault]struct{ authority, server time.Time }{
		doctor.ClockSkew: {past, past}, doctor.AuthorityOutOfDate: {past, future},
	} {
		authority := &x509.Certificate{
			Subject:               pkix.Name{CommonName: "authority"},
			NotAfter:              ends.authority,
			IsCA:                  true,
			BasicConstraintsValid: true,
		}
		var chain [][]byte
		for _, c := range []*x509.Certificate{
			{DNSNames: []string{apiv1.ServerName}, NotAfter: ends.server}, authority,
		} {
			der, err := x509.CreateCertificate(rand.Reader, c, authority, public, key)
			if err != nil {
				t.Fatal(err)
			}
			chain = append(chain, der)
		}
		server := httptest.NewUnstartedServer(nil)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: chain, PrivateKey: key}}}
		server.EnableHTTP2 = true
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)

		address := server.Listener.Addr().String()
		bearer := token.New(token.Fingerprint(chain[1])).Text()
		if _, _, got := examineVia(t.Context(), address, bearer, true); got.Fault != want {
			t.Errorf("the contact is %+v, want the trouble %d", got, want)
		}
		useConfig(t, client.Config{Addresses: []string{address}, Token: bearer})
		if _, _, stderr := belay("apps"); !strings.Contains(stderr, "Check the clocks") {
			t.Errorf("another command says %q", stderr)
		}
	}
}
