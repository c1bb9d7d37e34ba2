package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// CodeLifetime is how long a login link may lie unused.
	CodeLifetime    = 10 * time.Minute
	sessionLifetime = 12 * time.Hour
	// A token that logs in once more than this loses its oldest session.
	maxPerToken = 16
	// Beyond this, logins are refused.
	maxSessions = 512
	maxStreams  = 8
)

// session is one login.
type session struct {
	// digest is the hash of its key.
	digest  [sha256.Size]byte
	tokenID string
	client  *client.Client
	// streams has an element for each stream that is open.
	streams chan struct{}
	// ctx ends when the session does, and every call with it.
	ctx    context.Context
	cancel context.CancelFunc
}

type sessions struct {
	mu sync.Mutex
	// all is oldest first, and may have some that have ended.
	all        []*session
	code       string
	codeExpiry time.Time
	// redeemed gets an element when a code is used, unless it has one.
	redeemed chan struct{}
}

func newSessions() *sessions { return &sessions{redeemed: make(chan struct{}, 1)} }

// NewCode returns a code that logs in once, with the dashboard's own token. It takes the place of the last.
func (s *sessions) NewCode() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.code = rand.Text()
	s.codeExpiry = time.Now().Add(CodeLifetime)
	return s.code
}

// CodeUsed has an element after someone has logged in with a code.
func (s *sessions) CodeUsed() <-chan struct{} { return s.redeemed }

// redeem reports whether a code is good, which it is only once.
func (s *sessions) redeem(code string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	good := time.Now().Before(s.codeExpiry) && subtle.ConstantTimeCompare([]byte(code), []byte(s.code)) == 1
	if good {
		s.codeExpiry = time.Time{}
		wait.Poke(s.redeemed)
	}
	return good
}

// begin returns the key of a new session, which from then on owns the client.
func (s *sessions) begin(tokenID string, c *client.Client) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *session) bool { return other.ctx.Err() != nil })
	own := slices.DeleteFunc(slices.Clone(s.all), func(other *session) bool { return other.tokenID != tokenID })
	if len(own) >= maxPerToken {
		own[0].cancel()
	} else if len(s.all) >= maxSessions {
		return "", apiError(connect.CodeResourceExhausted,
			"this dashboard has all the sessions that it takes; someone must log out first")
	}
	key := rand.Text()
	next := &session{
		digest:  sha256.Sum256([]byte(key)),
		tokenID: tokenID,
		client:  c,
		streams: make(chan struct{}, maxStreams),
	}
	next.ctx, next.cancel = context.WithTimeout(context.Background(), sessionLifetime)
	context.AfterFunc(next.ctx, c.Close)
	s.all = append(s.all, next)
	return key, nil
}

// find returns the session that has a key, or nil.
func (s *sessions) find(key string) *session {
	digest := sha256.Sum256([]byte(key))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, found := range s.all {
		if found.digest == digest && found.ctx.Err() == nil {
			return found
		}
	}
	return nil
}

// Close ends every session, and with them their streams.
func (s *sessions) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.all {
		each.cancel()
	}
}
