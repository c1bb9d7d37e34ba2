// Package token reads and writes the bearer tokens of the API. A server stores only a token's ID and
// the digest of its secret. No error quotes a token.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"

	"github.com/belay-run/belay/internal/platform/textfile"
)

// Token is a credential, together with what its bearer needs to recognise the cluster.
type Token struct {
	ID     string
	Secret string
	// Authority is the fingerprint of the cluster's certificate authority.
	Authority string
}

// ErrMalformed says that a text is no token. It does not quote the text, which may be a secret.
var ErrMalformed = errors.New("this is not a whole belay token; `belay token create` prints one")

const prefix = "belay1"

var (
	idForm    = regexp.MustCompile(`^[a-z2-7]{12}$`)
	tokenForm = regexp.MustCompile(`^` + prefix + `_([a-z2-7]{12})_([a-z2-7]{26,64})_([0-9a-f]{64})$`)
)

// New makes a random token for the cluster whose authority has this fingerprint.
func New(authority string) Token {
	return Token{ID: strings.ToLower(rand.Text()[:12]), Secret: strings.ToLower(rand.Text()), Authority: authority}
}

// Parse reads a token, ignoring the white space and byte order mark that a file may put around it.
func Parse(text string) (Token, error) {
	// A server parses a token for each call. Those that clients send need no decoding, which would allocate.
	if !strings.HasPrefix(text, prefix) {
		decoded, _ := textfile.Decode([]byte(text)) // What cannot be decoded does not match below.
		text = string(decoded)
	}
	parts := tokenForm.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Token{}, ErrMalformed
	}
	return Token{ID: parts[1], Secret: parts[2], Authority: parts[3]}, nil
}

// ValidID reports whether id could be a token's.
func ValidID(id string) bool { return idForm.MatchString(id) }

// Text is the form that Parse reads. It holds the secret.
func (t Token) Text() string {
	return strings.Join([]string{prefix, t.ID, t.Secret, t.Authority}, "_")
}

// Digest is what a server keeps of the secret. The secret is random, so a fast hash is enough.
func (t Token) Digest() []byte {
	sum := sha256.Sum256([]byte(t.Secret))
	return sum[:]
}

// Fingerprint identifies a certificate by its DER form.
func Fingerprint(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return hex.EncodeToString(sum[:])
}
