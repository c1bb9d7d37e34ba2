package yamldoc

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay-run/belay/internal/platform/textfile"
)

// Files that were joined together have a byte order mark at the start of each, which is the start of a line.
var lineEnds = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n")

// Decode turns a saved file into UTF-8 whose lines end in \n. A problem has no File yet.
func Decode(data []byte) (string, *Problem) {
	const saveAsUTF8 = "save the file as UTF-8"
	decoded, err := textfile.Decode(data)
	if err != nil {
		return "", &Problem{Cause: err.Error(), Fix: saveAsUTF8}
	}
	// DOS tools end a file with Ctrl-Z.
	text := strings.TrimSuffix(lineEnds.Replace(string(decoded)), "\x1a")
	// The decoder puts U+FFFD in place of broken UTF-16, which would change a value in silence. So that character
	// is taken as written only in a file of sound UTF-8.
	soundUTF8 := utf8.Valid(data)

	line := 1
	for _, r := range text {
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && !soundUTF8:
			return "", &Problem{Line: line, Cause: "the text is not valid UTF-8 or UTF-16", Fix: saveAsUTF8}
		case r == 0:
			return "", &Problem{
				Line:  line,
				Cause: "there is a NUL byte, as in UTF-16 without a byte order mark",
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
