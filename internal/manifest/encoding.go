package manifest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode turns a file as any editor saves it into UTF-8 whose lines end in \n. A problem has no File yet.
func Decode(data []byte) (string, *Problem) {
	if order := utf16Order(data); order != nil {
		data = fromUTF16(data, order)
	}
	text := lineEnds.Replace(string(data))
	// Files that were joined together have a mark at the start of each.
	text = strings.ReplaceAll(strings.TrimLeft(text, byteOrderMark), "\n"+byteOrderMark, "\n")
	// DOS tools end a file with Ctrl-Z.
	text = strings.TrimSuffix(text, "\x1a")

	line := 1
	for i, r := range text {
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			return "", &Problem{
				Line:  line,
				Cause: "the text is not valid UTF-8 or UTF-16",
				Fix:   "save the file as UTF-8",
			}
		case r == 0:
			return "", &Problem{
				Line:  line,
				Cause: "there is a NUL byte",
				Fix:   "check that this is a text file, and save it as UTF-8",
			}
		case unicode.IsControl(r) && r != '\t', r == 0xFFFE, r == 0xFFFF:
			return "", &Problem{
				Line:  line,
				Cause: fmt.Sprintf("there is a control character, %U", r),
				Fix:   fmt.Sprintf(`remove it, or write \u%04X inside double quotes`, r),
			}
		}
	}
	return text, nil
}

// utf16Order returns nil for what is not UTF-16. With no mark to go by, it relies on a manifest's first
// character being ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}), data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 ends its result with a byte that is not UTF-8 where data stops being UTF-16. The usual
// decoders put U+FFFD there, which would change a value in silence.
func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	const broken = 0xFF
	out := make([]byte, 0, len(data))
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			data = data[2:]
			if len(data) < 2 {
				return append(out, broken)
			}
			r = utf16.DecodeRune(r, rune(order.Uint16(data)))
			if r == utf8.RuneError {
				return append(out, broken)
			}
		}
		out = utf8.AppendRune(out, r)
	}
	if len(data) > 0 {
		return append(out, broken)
	}
	return out
}
