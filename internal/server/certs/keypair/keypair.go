// Package keypair reads a certificate chain and its key from PEM, as people really save it, and says whether
// the two can serve a host. It does no I/O and reads no clock. No error holds any part of a key.
package keypair

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/textfile"
)

const minRSABits = 2048

// Pair is a chain whose first certificate is the key's.
type Pair struct {
	// Chain and Key are plain PEM, with nothing else in them.
	Chain, Key []byte
	Leaf       *x509.Certificate
}

// ReadChain finds the certificates in a file. Its error continues a sentence that names the file.
func ReadChain(file []byte) ([]*x509.Certificate, error) {
	all, err := blocks(file)
	if err != nil {
		return nil, err
	}
	var chain []*x509.Certificate
	for _, block := range all {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has a certificate that cannot be read: %w", err)
		}
		chain = append(chain, certificate)
	}
	if len(chain) == 0 {
		return nil, fmt.Errorf("holds no certificate, but a PEM block of the type %s", model.Quote(all[0].Type))
	}
	return chain, nil
}

// ReadKey finds the private key in a file. Its error continues a sentence that names the file.
func ReadKey(file []byte) (crypto.Signer, error) {
	all, err := blocks(file)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, fmt.Errorf("holds no private key, but a PEM block of the type %s", model.Quote(all[0].Type))
	}
	var key crypto.PrivateKey
	switch block := all[i]; {
	case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
		return nil, errors.New("holds a key with a passphrase; store what `openssl pkey -in FILE` prints")
	case block.Type == "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	signer, signs := key.(crypto.Signer)
	if err != nil || !signs {
		return nil, errors.New("holds a key that cannot be read; it must be RSA, ECDSA or Ed25519")
	}
	return signer, checkStrength(signer)
}

func checkStrength(key crypto.Signer) error {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		if bits := key.N.BitLen(); bits < minRSABits {
			return fmt.Errorf("holds an RSA key of %d bits; clients want at least %d", bits, minRSABits)
		}
	case *ecdsa.PrivateKey:
		if curve := key.Params(); curve.BitSize < 256 {
			return fmt.Errorf("holds a key on the curve %s, which TLS does not use", curve.Name)
		}
	}
	return nil
}

// blocks returns at least one PEM block. It takes UTF-16, indented lines, and files that were joined with their byte
// order marks or without a line ending between.
func blocks(file []byte) ([]*pem.Block, error) {
	const begin = "-----BEGIN "
	file, err := textfile.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("is not text: %w", err)
	}
	separate := strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n", begin, "\n"+begin)
	var rest []byte
	for line := range strings.Lines(separate.Replace(string(file))) {
		rest = append(append(rest, strings.TrimSpace(line)...), '\n')
	}
	begun := bytes.Count(rest, []byte(begin))
	var all []*pem.Block
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block)
	}
	switch {
	case begun == 0:
		return nil, errors.New("is not PEM: it has no -----BEGIN line")
	case len(all) < begun:
		return nil, errors.New("has a PEM block that is cut short or damaged")
	default:
		return all, nil
	}
}

// Join puts the key's certificate first, wherever the chain had it. It reports false if none is the key's.
func Join(chain []*x509.Certificate, key crypto.Signer) (Pair, bool) {
	public, known := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	der, err := x509.MarshalPKCS8PrivateKey(key)
	i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return known && public.Equal(c.PublicKey) })
	if i < 0 || err != nil {
		return Pair{}, false
	}
	pair := Pair{Leaf: chain[i], Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})}
	for _, certificate := range slices.Concat(chain[i:i+1], chain[:i], chain[i+1:]) {
		pair.Chain = append(pair.Chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return pair, true
}

// Check says why clients would reject the pair for a route's host. Its error continues a sentence that names
// the certificate.
func (p Pair) Check(host string, now time.Time) error {
	switch {
	case p.Leaf.VerifyHostname(host) != nil:
		return fmt.Errorf("does not cover %s; %s", host, p.covers())
	case now.After(p.Leaf.NotAfter):
		return fmt.Errorf("expired at %s", p.Leaf.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(p.Leaf.NotBefore):
		return fmt.Errorf("is not valid until %s", p.Leaf.NotBefore.UTC().Format(time.RFC3339))
	default:
		return nil
	}
}

func (p Pair) covers() string {
	const most = 5
	var names []string
	for _, name := range p.Leaf.DNSNames {
		names = append(names, model.Quote(name))
	}
	for _, ip := range p.Leaf.IPAddresses {
		names = append(names, ip.String())
	}
	if len(names) == 0 {
		return "it has no subjectAltName, and clients ignore its common name"
	}
	if len(names) > most {
		return fmt.Sprintf("it is for %s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return "it is for " + strings.Join(names, ", ")
}

// Issuer names who signed it.
func (p Pair) Issuer() string {
	return strings.ToValidUTF8(cmp.Or(p.Leaf.Issuer.CommonName, p.Leaf.Issuer.String()), "?")
}
