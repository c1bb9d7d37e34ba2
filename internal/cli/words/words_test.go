package words

import (
	"strings"
	"testing"
)

func TestOnlyNamesBeyondTheLimitAreCounted(t *testing.T) {
	for names, want := range map[string]string{"": "", "a b": "a, b", "a b c": "a, b and 1 more"} {
		if got := FirstFew(strings.Fields(names), 2); got != want {
			t.Errorf("%q gives %q, want %q", names, got, want)
		}
	}
}
