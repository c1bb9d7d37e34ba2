// Package overview serves the dashboard: summaries, paged lists and the timeline of each operation. It only reads.
//
// What it works out is cached for every caller, so that a further page costs little, and is dropped when nobody looks.
// It does nothing between calls. Package api admits each call first, and this one leaves out the apps that the caller's
// token does not reach.
package overview

import (
	"context"
	"sync"
	"time"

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
	usageOf UsageFunc

	summaries cache[summaries]
	timelines cache[timelines]
	events    cache[recentEvents]
}

// UsageFunc asks cells what some instances use, and gives the answers by ID.
type UsageFunc func(context.Context, []*model.Instance) map[string]*apiv1.Usage

// New makes the service. tokenOf finds the token with which a call was admitted.
func New(
	writer *state.Writer, controller *control.Controller, tokenOf func(context.Context) *model.Token, usage UsageFunc,
) *Service {
	return &Service{writer: writer, control: controller, tokenOf: tokenOf, usageOf: usage}
}

// GetViewer shows the caller's own token.
func (o *Service) GetViewer(ctx context.Context, _ *apiv1.GetViewerRequest) (*apiv1.GetViewerResponse, error) {
	return &apiv1.GetViewerResponse{Token: views.Token(o.tokenOf(ctx))}, nil
}

// cacheLife is how long a cached value outlasts its last use.
const cacheLife = time.Minute

// cache is a value that callers take turns to bring up to date. It starts as zero, and returns to that.
type cache[T any] struct {
	mu     sync.Mutex
	value  T
	expiry *time.Timer
}

// lock returns the value, which is the caller's until it calls unlock.
func (c *cache[T]) lock() (value *T, unlock func()) {
	c.mu.Lock()
	if c.expiry == nil {
		c.expiry = time.AfterFunc(cacheLife, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.value = *new(T)
		})
	}
	c.expiry.Reset(cacheLife)
	return &c.value, c.mu.Unlock
}
