package transfer

import (
	"crypto/md5"  //nolint:gosec // The user picks the algorithm.
	"crypto/sha1" //nolint:gosec // The user picks the algorithm.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strings"
)

var algorithms = map[string]func() hash.Hash{
	"md5":    md5.New,
	"sha1":   sha1.New,
	"sha256": sha256.New,
	"sha512": sha512.New,
}

// Checksum is a digest in hex. The zero Checksum fits anything.
type Checksum struct{ Algorithm, Digest string }

func (c Checksum) given() bool { return c != Checksum{} }

func (c Checksum) verify(content *io.SectionReader) error {
	if !c.given() {
		return nil
	}
	algorithm := algorithms[strings.ToLower(c.Algorithm)]
	if algorithm == nil {
		return fmt.Errorf("the checksum algorithm %q is none of md5, sha1, sha256 and sha512", c.Algorithm)
	}
	digest := algorithm()
	if _, err := io.Copy(digest, rewound(content)); err != nil {
		return err
	}
	if got := hex.EncodeToString(digest.Sum(nil)); !strings.EqualFold(got, c.Digest) {
		return fmt.Errorf("its %s checksum is %s, not %s", c.Algorithm, got, c.Digest)
	}
	return nil
}
