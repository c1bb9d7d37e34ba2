// Package textfile turns the bytes of a file that a user saved into UTF-8.
//
// A byte order mark selects UTF-8 or UTF-16, and is dropped. Without one, the bytes stay as they are.
package textfile

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's content as UTF-8.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Read returns the content of the named file as UTF-8.
func Read(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}
