package manifest

import (
	"math/big"
	"regexp"

	"github.com/belay-run/belay/internal/core/model"
)

var quantityForm = regexp.MustCompile(
	`^\+?([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:([eE][+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?$`)

var quantityUnits = map[string]*big.Rat{
	"n": big.NewRat(1, 1e9), "u": big.NewRat(1, 1e6), "m": big.NewRat(1, 1e3), "": big.NewRat(1, 1),
	"k": big.NewRat(1e3, 1), "M": big.NewRat(1e6, 1), "G": big.NewRat(1e9, 1),
	"T": big.NewRat(1e12, 1), "P": big.NewRat(1e15, 1), "E": big.NewRat(1e18, 1),
	"Ki": big.NewRat(1<<10, 1), "Mi": big.NewRat(1<<20, 1), "Gi": big.NewRat(1<<30, 1),
	"Ti": big.NewRat(1<<40, 1), "Pi": big.NewRat(1<<50, 1), "Ei": big.NewRat(1<<60, 1),
}

// quantity reads a number as Kubernetes does, and rounds it up. Unlike in a size, M is 10^6.
func (d *document) quantity(v value) int64 {
	text := d.text(v)
	parts := quantityForm.FindStringSubmatch(text)
	if parts == nil {
		d.fail(v, model.Quote(text)+" is not a quantity",
			"write a number and one of Kubernetes' units, as in 512Mi, 2Gi or 500m")
		return 0
	}
	exact, _ := new(big.Rat).SetString(parts[1] + parts[2]) // The form leaves it nothing to fail on.
	exact.Mul(exact, quantityUnits[parts[3]])
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	if !exact.IsInt() {
		whole.Add(whole, big.NewInt(1))
	}
	if !whole.IsInt64() {
		d.fail(v, "the quantity "+model.Quote(text)+" is too large", "check the number and its unit")
		return 0
	}
	return whole.Int64()
}

// resources reads a container's, and returns the bytes of memory that it requests and is limited to.
func (d *document) resources(v value) (request, limit int64) {
	side := func(memory *int64) func(value) {
		return func(v value) {
			d.object(v, "{memory: 1Gi}", fields{
				"memory": func(v value) {
					*memory, d.lines["memory"] = d.quantity(v), v.line
					if *memory > 0 && *memory < 1<<20 {
						d.fail(v, model.Quote(v.text)+" is under a megabyte",
							"check its unit: Mi is 2^20 bytes, and m a thousandth of one")
					}
				},
			}.with(d.ignoredQuantity("belay places by memory alone"),
				"cpu", "ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi"))
		}
	}
	d.object(v, "{requests: {memory: 1Gi}}", fields{
		"requests": side(&request),
		"limits":   side(&limit),
		"claims":   d.ignored(onlyKubernetes),
	})
	d.lines["memory_limit"] = v.line
	if limit > 0 && request > limit {
		d.fail(v, "more memory is requested than the limit allows", "make the two equal")
		return limit, limit
	}
	return request, limit
}

func (d *document) ignoredQuantity(why string) func(value) {
	return func(v value) {
		d.quantity(v)
		d.warn(v, why)
	}
}
