package overview

import (
	"cmp"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/refusal"
)

const (
	defaultPageRows = 50
	maxPageRows     = 200
	maxFilterBytes  = 200
)

// pager is given a list's rows in order, and says which are on the page. So only those need a view.
type pager struct {
	offset, limit int32
	words         []string
	// total counts the rows that have passed the filter.
	total int32
}

func newPager(page *apiv1.Page) (*pager, error) {
	switch {
	case page.GetOffset() < 0 || page.GetLimit() < 0 || page.GetLimit() > maxPageRows:
		return nil, refusal.Invalid("a page has an offset from 0, and a limit from 0 to %d", maxPageRows)
	case len(page.GetFilter()) > maxFilterBytes:
		return nil, refusal.Invalid("a filter has at most %d bytes", maxFilterBytes)
	}
	return &pager{
		offset: page.GetOffset(),
		limit:  cmp.Or(page.GetLimit(), defaultPageRows),
		words:  strings.Fields(strings.ToLower(page.GetFilter())),
	}, nil
}

// include counts a row if it passes the filter, and reports whether it is on the page.
func (p *pager) include(texts func() []string) bool {
	if len(p.words) > 0 {
		all := texts()
		for _, word := range p.words {
			hasWord := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
			if !slices.ContainsFunc(all, hasWord) {
				return false
			}
		}
	}
	p.total++
	return p.total > p.offset && p.total-p.offset <= p.limit
}

// matches applies one field of a request, which lets everything pass if it is not set.
func matches[T comparable](wanted, value T) bool { return cmp.Or(wanted, value) == value }
