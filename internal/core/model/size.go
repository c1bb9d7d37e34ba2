package model

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

const sizeUnits = "KMGT"

var sizeForm = regexp.MustCompile(`^([0-9]+)(\.[0-9]+)? ?(?:([KMGTkmgt])[Ii]?)?([Bb])?$`)

// ParseSize reads a number of bytes such as 256M or 1.5G. M, Mi, MB and MiB all mean 2^20, in either case,
// and likewise K, G and T. A number with no unit counts bytes, but from 1 to 2^20 it is refused: its
// writer very likely meant another unit.
func ParseSize(text string) (int64, error) {
	parts := sizeForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, invalid("write a number and K, M, G or T, such as 256M or 1.5G", "%s is not a size", Quote(text))
	}
	number, decimals, prefix, bytes := parts[1], parts[2], parts[3], parts[4]
	unit := int64(1)
	if prefix != "" {
		unit <<= 10 * (1 + strings.Index(sizeUnits, strings.ToUpper(prefix)))
	}
	// The pattern has checked the syntax, so only a number that is out of range can fail here.
	fraction, _ := strconv.ParseFloat("0"+decimals, 64)
	whole, err := strconv.ParseInt(number, 10, 64)
	rest := int64(math.Ceil(fraction * float64(unit)))
	if err != nil || whole > (math.MaxInt64-rest)/unit {
		return 0, invalid("check the number and its unit", "the size %s is too large", Quote(text))
	}
	size := whole*unit + rest
	if prefix == "" && (rest > 0 || bytes == "" && size > 0 && size < 1<<20) {
		example := strconv.FormatFloat(float64(whole)+fraction, 'g', 8, 64)
		return 0, invalid("write "+example+"M or "+example+"G", "the size %s needs a unit", Quote(text))
	}
	return size, nil
}

// FormatSize writes size in the largest unit that divides it, so that ParseSize reads it back exactly.
func FormatSize(size int64) string {
	if size == 0 {
		return "0"
	}
	unit := "B"
	for i := 0; i < len(sizeUnits) && size%1024 == 0; i++ {
		size, unit = size/1024, sizeUnits[i:i+1]
	}
	return strconv.FormatInt(size, 10) + unit
}
