package model

import (
	"math"
	"strings"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "12B": 12, "1048576": 1 << 20, "4k": 4096, "256M": 256 << 20, "256Mi": 256 << 20, "256 MB": 256 << 20,
		"256mib": 256 << 20, "1.5G": 1536 << 20, "0.001K": 2, "2T": 2 << 40,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for want, texts := range map[string][]string{
		"write 512M or 512G": {"512"},
		"needs a unit":       {"1.5", "1.5B", "1048575"},
		"too large":          {"8388608T", "99999999999999999999"},
		"not a size":         {"", "M", "-1M", "1,5G", "1e9", "1X", "1i", "1M\n"},
	} {
		for _, text := range texts {
			if got, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %d, %v; want an error with %q", text, got, err, want)
			}
		}
	}
}

func TestFormatSize(t *testing.T) {
	for size, want := range map[int64]string{
		0: "0", 1000: "1000B", 1024: "1K", 256 << 20: "256M", 1536 << 20: "1536M", 2 << 30: "2G", 1 << 50: "1024T",
		math.MaxInt64: "9223372036854775807B",
	} {
		got := FormatSize(size)
		if back, err := ParseSize(got); got != want || back != size || err != nil {
			t.Errorf("%d: got %s, which reads as %d, %v", size, got, back, err)
		}
	}
}
