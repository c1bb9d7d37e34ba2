// Package seal encrypts what a cluster stores, under the key in its key file.
//
// Every record, event and chunk is sealed, whatever its kind, so nobody has to decide what is secret. A value
// opens only with its key and in its place: the cipher's associated data names the record or chunk that it was sealed
// as. The kinds, names and sizes of records stay readable.
//
// It imports state for the shape of a store, and knows no database.
package seal

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"golang.org/x/crypto/chacha20poly1305"
)

const (
	secretSize = 32
	idSize     = 8
	// version starts each sealed value. Version 1 is XChaCha20-Poly1305, whose nonces are long enough to be
	// picked at random for any number of writes.
	version    = 1
	prefixSize = 1 + chacha20poly1305.NonceSizeX
)

// Key is a cluster's key.
type Key struct {
	id   string
	aead cipher.AEAD
}

// NewKey returns the key that a secret stands for.
func NewKey(secret [secretSize]byte) *Key {
	derive := func(purpose string) []byte {
		// Only a wrong size fails.
		derived, _ := hkdf.Key(sha256.New, secret[:], nil, purpose, chacha20poly1305.KeySize)
		return derived
	}
	aead, _ := chacha20poly1305.NewX(derive("belay seal 1")) // Likewise.
	return &Key{id: hex.EncodeToString(derive("belay key id")[:idSize]), aead: aead}
}

// ID tells keys apart, and gives nothing of them away.
func (k *Key) ID() string { return k.id }

// Seal encrypts a value for a place.
func (k *Key) Seal(place, value []byte) []byte {
	sealed := make([]byte, prefixSize, prefixSize+len(value)+k.aead.Overhead())
	sealed[0] = version
	rand.Read(sealed[1:])
	return k.aead.Seal(sealed, sealed[1:], value, place)
}

var errAltered = errors.New("it has been altered, or was not encrypted with this key")

// Open returns the value that was sealed for a place. It is never nil without an error.
func (k *Key) Open(place, sealed []byte) ([]byte, error) {
	if len(sealed) < prefixSize || sealed[0] != version {
		return nil, errAltered
	}
	value, err := k.aead.Open([]byte{}, sealed[1:prefixSize], sealed[prefixSize:], place)
	if err != nil {
		return nil, errAltered
	}
	return value, nil
}
