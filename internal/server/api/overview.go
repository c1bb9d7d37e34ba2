package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
)

// overview serves the dashboard. What it works out is shared by every caller, so that a further page costs
// little, and is dropped when nobody looks. It does nothing between calls.
type overview struct {
	*service
	digest    memo[digest]
	timelines memo[timelines]
	events    memo[recentEvents]
}

func newOverview(s *service) *overview { return &overview{service: s} }

func (*overview) GetViewer(ctx context.Context, _ *apiv1.GetViewerRequest) (*apiv1.GetViewerResponse, error) {
	return &apiv1.GetViewerResponse{Token: tokenView(callerOf(ctx).token)}, nil
}

// memoLife is how long a memo outlasts its last use.
const memoLife = time.Minute

// memo is a value that callers take turns to bring up to date. It starts as zero, and returns to that.
type memo[T any] struct {
	mu     sync.Mutex
	value  T
	expiry *time.Timer
}

// take returns the value, which is the caller's until it calls release.
func (m *memo[T]) take() (value *T, release func()) {
	m.mu.Lock()
	if m.expiry == nil {
		m.expiry = time.AfterFunc(memoLife, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.value = *new(T)
		})
	}
	m.expiry.Reset(memoLife)
	return &m.value, m.mu.Unlock
}

const (
	usualPage       = 50
	largestPage     = 200
	mostFilterBytes = 200
)

// pager is shown a list's rows in order, and says which are on the page. So only those need a view.
type pager struct {
	offset, limit int32
	words         []string
	// total counts the rows that have passed the filter.
	total int32
}

func newPager(page *apiv1.Page) (*pager, error) {
	switch {
	case page.GetOffset() < 0 || page.GetLimit() < 0 || page.GetLimit() > largestPage:
		return nil, fail(connect.CodeInvalidArgument,
			fmt.Sprintf("a page has an offset from 0, and a limit from 0 to %d", largestPage))
	case len(page.GetFilter()) > mostFilterBytes:
		return nil, fail(connect.CodeInvalidArgument, fmt.Sprintf("a filter has at most %d bytes", mostFilterBytes))
	}
	return &pager{
		offset: page.GetOffset(),
		limit:  cmp.Or(page.GetLimit(), usualPage),
		words:  strings.Fields(strings.ToLower(page.GetFilter())),
	}, nil
}

// takes counts a row if it passes the filter, and reports whether it is on the page.
func (p *pager) takes(texts func() []string) bool {
	if len(p.words) > 0 {
		all := texts()
		for _, word := range p.words {
			if !slices.ContainsFunc(all,
				func(text string) bool { return strings.Contains(strings.ToLower(text), word) }) {
				return false
			}
		}
	}
	p.total++
	return p.total > p.offset && p.total-p.offset <= p.limit
}
