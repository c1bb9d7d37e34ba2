package acme

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	protocol "github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap/zapcore"

	"github.com/belay-run/belay/internal/server/certs"
)

// defaultRetryAfter follows a refusal for a rate limit that comes with no Retry-After.
const defaultRetryAfter = time.Hour

// observer learns what an order costs, which certmagic's errors do not say. As certmagic's storage it sees each
// challenge. As its logger it sees the headers of the CA's answers, to which there is no other way.
type observer struct {
	*storage
	// cancel ends the order.
	cancel func()

	mu          sync.Mutex
	validations int
	retryAfter  time.Duration
	// unavailable is the status of an answer after which the order was given up, or zero.
	unavailable int64
}

func (o *observer) Store(ctx context.Context, key string, value []byte) error {
	err := o.storage.Store(ctx, key, value)
	if err == nil && strings.Contains(key, challengeFolder) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.validations++
	}
	return err
}

func (o *observer) Enabled(zapcore.Level) bool        { return true }
func (o *observer) With([]zapcore.Field) zapcore.Core { return o }
func (o *observer) Sync() error                       { return nil }

func (o *observer) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, o)
}

func (o *observer) Write(_ zapcore.Entry, fields []zapcore.Field) error {
	var status int64
	var header http.Header
	for _, field := range fields {
		switch field.Key {
		case "status_code":
			status = field.Integer
		case "response_headers":
			header, _ = field.Interface.(http.Header)
		}
	}
	wait := retryAfter(header, time.Now())
	if status < http.StatusBadRequest || wait <= 0 {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.retryAfter = max(o.retryAfter, wait)
	if status >= http.StatusInternalServerError { // The client would ask again at once.
		o.unavailable = status
		o.cancel()
	}
	return nil
}

// retryAfter reads that header, in either form. A date is compared with the CA's own clock if the answer has that.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Duration(min(max(seconds, 0), math.MaxInt32)) * time.Second
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	return until.Sub(now)
}

// failure sums up an order that has ended with an error.
func (o *observer) failure(err error, ca string) certs.FailedOrder {
	o.mu.Lock()
	defer o.mu.Unlock()
	failed := certs.FailedOrder{Why: explain(err, ca), Validations: o.validations, RetryAfter: o.retryAfter}
	if o.unavailable != 0 {
		failed.Why = fmt.Sprintf("the CA at %s answered %d, and asks for a pause of %s",
			ca, o.unavailable, o.retryAfter)
	}
	if problem, ok := errors.AsType[protocol.Problem](err); ok && problem.Type == protocol.ProblemTypeRateLimited {
		failed.RetryAfter = cmp.Or(failed.RetryAfter, defaultRetryAfter)
	}
	return failed
}
