package kube

import (
	"math/big"
	"regexp"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

var (
	// quantityForm matches a number, and then an exponent, a binary unit or a decimal one.
	quantityForm = regexp.MustCompile(
		`^\+?([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:([eE][+-]?[0-9]{1,2})|([KMGTPE])i|([numkMGTPE]))?$`)
	decimalUnits = map[string]string{
		"n": "e-9", "u": "e-6", "m": "e-3", "k": "e3", "M": "e6", "G": "e9", "T": "e12", "P": "e15", "E": "e18",
	}
)

// Quantity reads a number as Kubernetes does, and rounds it up. Unlike in a size, M is 10^6.
func Quantity(v value) int64 {
	text := v.Text()
	parts := quantityForm.FindStringSubmatch(text)
	if parts == nil {
		v.Fail(model.Quote(text)+" is not a quantity",
			"write a number and one of Kubernetes' units, as in 512Mi, 2Gi or 500m")
		return 0
	}
	exact, _ := new(big.Rat).SetString(parts[1] + parts[2] + decimalUnits[parts[4]]) // The pattern has checked it.
	exact.Mul(exact, big.NewRat(1<<(10*strings.Index(" KMGTPE", parts[3])), 1))
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	if !exact.IsInt() {
		whole.Add(whole, big.NewInt(1))
	}
	if !whole.IsInt64() {
		v.Fail("the quantity "+model.Quote(text)+" is too large", "check the number and its unit")
		return 0
	}
	return whole.Int64()
}

// Resources reads a container's resources, and returns the bytes of memory that it requests and is limited to.
func Resources(v value) (request, limit int64) {
	notMemory := func(v value) {
		Quantity(v)
		Ignore(v, "belay places by memory alone")
	}
	side := func(into *int64) func(value) {
		return Object("{memory: 1Gi}", fields{"memory": Set(into, readMemory)}.
			With(notMemory, "cpu", "ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi"))
	}
	v.StandsFor("memory_limit").Object("{requests: {memory: 1Gi}}", fields{
		"requests": side(&request),
		"limits":   side(&limit),
		"claims":   OnlyKubernetes,
	})
	if limit > 0 && request > limit {
		v.Fail("more memory is requested than the limit allows", "make the two equal")
		return limit, limit
	}
	return request, limit
}

func readMemory(v value) int64 {
	bytes := Quantity(v.StandsFor("memory"))
	if bytes > 0 && bytes < 1<<20 {
		v.Fail(model.Quote(v.Raw)+" is under a megabyte", "check its unit: Mi is 2^20 bytes, and m a thousandth of one")
	}
	return bytes
}
