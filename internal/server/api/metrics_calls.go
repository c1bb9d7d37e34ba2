package api

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/platform/metrics"
)

// Calls counts the API's calls. Only those that have a rule are named, so a caller cannot add a series.
type Calls struct {
	serverOnly
	byProcedure map[string]*callCount
	unknown     callCount
}

type callCount struct {
	// codes is indexed by connect.Code, whose zero is success.
	codes   [connect.CodeUnauthenticated + 1]atomic.Uint64
	took    metrics.Histogram
	unary   atomic.Bool
	streams atomic.Int64
}

// NewCalls has counted none.
func NewCalls() *Calls {
	c := &Calls{byProcedure: map[string]*callCount{}}
	for procedure := range rules {
		c.byProcedure[procedure] = new(callCount)
	}
	return c
}

func (c *Calls) of(procedure string) *callCount {
	if count := c.byProcedure[procedure]; count != nil {
		return count
	}
	return &c.unknown
}

func (c *callCount) end(err error) {
	var code connect.Code
	if err != nil {
		code = min(connect.CodeOf(err), connect.CodeUnauthenticated)
	}
	c.codes[code].Add(1)
}

// WrapUnary implements connect.Interceptor.
func (c *Calls) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		count := c.of(request.Spec().Procedure)
		began := time.Now()
		response, err := next(ctx, request)
		count.unary.Store(true)
		count.took.Time(time.Since(began))
		count.end(err)
		return response, err
	}
}

// WrapStreamingHandler implements connect.Interceptor.
func (c *Calls) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		count := c.of(conn.Spec().Procedure)
		count.streams.Add(1)
		defer count.streams.Add(-1)
		err := next(ctx, conn)
		if ctx.Err() != nil { // A caller's leaving is how a watch ends.
			count.codes[connect.CodeCanceled].Add(1)
		} else {
			count.end(err)
		}
		return err
	}
}

// Collect is a metrics.Source.
func (c *Calls) Collect(m *metrics.Scrape) {
	ended := m.Counter("belay_api_calls_total", "Calls of the API that this server has ended as the leader.",
		"method", "code")
	took := m.Histogram("belay_api_call_duration_seconds", "The time for a call that is no stream.", "method")
	var streams int64
	put := func(method string, count *callCount) {
		for code := range count.codes {
			name := "ok"
			if code > 0 {
				name = connect.Code(code).String()
			}
			if n := count.codes[code].Load(); n > 0 {
				ended.Put(float64(n), method, name)
			}
		}
		streams += count.streams.Load()
		if count.unary.Load() {
			took.PutHistogram(&count.took, metrics.Seconds, method)
		}
	}
	for _, procedure := range slices.Sorted(maps.Keys(c.byProcedure)) {
		put(procedure[strings.LastIndexByte(procedure, '.')+1:], c.byProcedure[procedure])
	}
	put("unknown", &c.unknown)
	m.Gauge("belay_api_streams", "Streams that are open.").Put(float64(streams))
}
