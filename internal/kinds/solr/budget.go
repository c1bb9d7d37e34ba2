package solr

import (
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
)

// Budget is how many of something may be unavailable at once: a count, or a percentage such as 25%.
type Budget string

// The operator's defaults.
const (
	defaultMaxNodes    Budget = "25%"
	defaultMaxReplicas Budget = "1"
)

func (b Budget) parse() (n int, percent bool, err error) {
	digits, percent := strings.CutSuffix(string(b), "%")
	number, err := strconv.ParseInt(digits, 10, 32)
	if err != nil || percent && number < 0 {
		return 0, false, kube.Invalid(model.Quote(string(b))+" is not a count or a percentage",
			`write one such as 1 or "25%"`)
	}
	return int(number), percent, nil
}

// Check fails unless the budget is a count or a percentage.
func (b Budget) Check() error {
	_, _, err := b.parse()
	return err
}

// Of is the count out of a total. A percentage is rounded down to at least one, and a count under one means all.
func (b Budget) Of(total int) int {
	switch n, percent, err := b.parse(); {
	case err != nil:
		return 1
	case percent:
		return max(1, total*n/100)
	case n < 1:
		return total
	default:
		return n
	}
}
