package keypair

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func block(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func keyFile(key crypto.Signer) string {
	return block("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
}

func certFile(key crypto.Signer, names ...string) string {
	template := &x509.Certificate{DNSNames: names, NotBefore: noon.Add(-time.Hour), NotAfter: noon.Add(time.Hour)}
	if len(names) > 0 {
		template.IPAddresses = []net.IP{net.IPv6loopback}
	}
	return block("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))
}

func read(t *testing.T, cert, key string) Pair {
	t.Helper()
	pair, ok := Join(must(ReadChain([]byte(cert))), must(ReadKey([]byte(key))))
	if !ok {
		t.Fatal("the key is not the certificate's")
	}
	return pair
}

func TestAPairReadsAlikeHoweverItWasSaved(t *testing.T) {
	key := newKey()
	leaf, issuer, private := certFile(key, "web.test"), certFile(newKey()), keyFile(key)
	whole := leaf + issuer + private
	for name, file := range map[string]string{
		"in one file":          whole,
		"with CRLF":            strings.ReplaceAll(whole, "\n", "\r\n"),
		"with CR":              strings.ReplaceAll(whole, "\n", "\r"),
		"each part with a BOM": "\uFEFF" + leaf + "\uFEFF" + issuer + "\uFEFF" + private,
		"in UTF-16": must(unicode.UTF16(unicode.LittleEndian,
			unicode.UseBOM).NewEncoder().String(whole)),
		"indented":                  strings.ReplaceAll(whole, "\n", " \n\t  "),
		"with no last line endings": strings.TrimSpace(leaf) + strings.TrimSpace(issuer) + strings.TrimSpace(private),
		"with text between": "Bag Attributes\n  friendlyName: caf\xe9\n" + leaf + "subject=CN = CA\n" +
			issuer + private,
		"with the leaf last": private + issuer + leaf,
		"as openssl ecparam does": block("EC PARAMETERS", []byte{6, 0}) + block("EC PRIVATE KEY",
			must(x509.MarshalECPrivateKey(key))) + leaf + issuer,
	} {
		t.Run(name, func(t *testing.T) {
			if pair := read(t, file, file); string(pair.Chain) != leaf+issuer || string(pair.Key) != private {
				t.Errorf("got\n%s%s", pair.Chain, pair.Key)
			}
		})
	}
}

func TestTLSCanUseEveryKindOfKeyThatIsAccepted(t *testing.T) {
	old, edwards := must(rsa.GenerateKey(rand.Reader, 2048)), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for _, pair := range []Pair{
		read(t, certFile(old), block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(old))),
		read(t, certFile(edwards), keyFile(edwards)),
	} {
		if _, err := tls.X509KeyPair(pair.Chain, pair.Key); err != nil {
			t.Error(err)
		}
	}
}

func TestWhatIsWrongWithAFileIsNamed(t *testing.T) {
	key := newKey()
	cert := certFile(key)
	chainError := func(file string) error {
		_, err := ReadChain([]byte(file))
		return err
	}
	keyError := func(file string) error {
		_, err := ReadKey([]byte(file))
		return err
	}
	for want, err := range map[string]error{
		"is not PEM":                         chainError(""),
		"cut short":                          chainError(cert + cert[:100]),
		`the type "PRIVATE KEY"`:             chainError(keyFile(key)),
		"a certificate that cannot be read":  chainError(block("CERTIFICATE", []byte("no"))),
		`the type "CERTIFICATE"`:             keyError(cert),
		"a passphrase":                       keyError(block("ENCRYPTED PRIVATE KEY", []byte("no"))),
		"it must be RSA, ECDSA or Ed25519":   keyError(block("OPENSSH PRIVATE KEY", []byte("no"))),
		"an RSA key of 1024 bits":            keyError(keyFile(must(rsa.GenerateKey(rand.Reader, 1024)))),
		"the curve P-224, which TLS does no": keyError(keyFile(must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	key := newKey()
	pair, nameless := read(t, certFile(key, "Web.test", "*.web.test"), keyFile(key)),
		read(t, certFile(key), keyFile(key))
	for _, host := range []string{"web.test", "a.web.test", "*.web.test", "[::1]"} {
		if err := pair.Check(host, noon); err != nil {
			t.Errorf("%s: %v", host, err)
		}
	}
	for want, err := range map[string]error{
		`does not cover a.b.web.test; it is for "Web.test", "*.web.test", ::1`: pair.Check("a.b.web.test", noon),
		"does not cover *.test":                   pair.Check("*.test", noon),
		"it has no subjectAltName":                nameless.Check("web.test", noon),
		"expired at 2030-01-02T13:00:00Z":         pair.Check("web.test", noon.Add(2*time.Hour)),
		"is not valid until 2030-01-02T11:00:00Z": pair.Check("web.test", noon.Add(-2*time.Hour)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
