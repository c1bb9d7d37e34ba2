// Package overview serves the dashboard: summaries, paged lists and the timeline of each operation. It only reads.
//
// What it works out is cached for every caller, so that a further page costs little, and is dropped when nobody looks.
// It does nothing between calls. Package api admits each call first, and this one leaves out the apps that the caller's
// token does not reach.
package overview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// Service implements apiv1.OverviewServiceHandler.
type Service struct {
	writer  *state.Writer
	control *control.Controller
	tokenOf func(context.Context) *model.Token
	usageOn UsageFunc

	digest    memo[digest]
	timelines memo[timelines]
	events    memo[recentEvents]
}

// UsageFunc asks cells what some instances use. It takes their IDs by cell, and gives the answers by ID.
type UsageFunc func(ctx context.Context, s *state.Snapshot, wanted map[string][]string) map[string]*apiv1.Usage

// New makes the service. tokenOf finds the token with which a call was admitted.
func New(
	writer *state.Writer, controller *control.Controller, tokenOf func(context.Context) *model.Token, usage UsageFunc,
) *Service {
	return &Service{writer: writer, control: controller, tokenOf: tokenOf, usageOn: usage}
}

func fail(code connect.Code, message string) error {
	return connect.NewError(code, errors.New(message))
}

func (o *Service) GetViewer(ctx context.Context, _ *apiv1.GetViewerRequest) (*apiv1.GetViewerResponse, error) {
	return &apiv1.GetViewerResponse{Token: views.Token(o.tokenOf(ctx))}, nil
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
