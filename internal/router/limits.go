package router

import "time"

// docs/reference/router.md lists these, and those of defaultLimits.
const (
	requestHeadBytes  = 64 << 10
	responseHeadBytes = 256 << 10
	// replayBytes is the largest body that is kept for a second attempt.
	replayBytes = 64 << 10
	// maxSends counts the attempts that got a connection. Failed dials are not among them.
	maxSends         = 3
	maxInterim       = 16
	maxIdlePerTarget = 512

	// lastWriteTimeout is how long the client of a stream that is cut off has to take its last bytes.
	lastWriteTimeout = 250 * time.Millisecond
	// dialTimeout leaves room for one lost SYN, which Linux sends again after a second.
	dialTimeout = 2 * time.Second
	// unacknowledgedTimeout is how long an instance's machine may take no bytes and answer no probe.
	unacknowledgedTimeout = time.Minute
)

// limits are the bounds that tests stretch or shrink.
type limits struct {
	// firstTable is how long a request waits for the router to get its routes.
	firstTable time.Duration
	// head is the time for a request's headers, and stall the longest pause in a body that is read ahead.
	head, stall time.Duration
	// firstWord is how long a cell's proxy waits for a client to speak before it asks whether the app does,
	// and opening how long the first line may then take if it begins like HTTP.
	firstWord, opening time.Duration
	// fresh is the longest that a connection may have been idle for a request that cannot be repeated.
	fresh time.Duration
	// idle is how long an unused connection to an instance is kept.
	idle time.Duration
	// avoid is how long a target is the last resort after a failed dial.
	avoid time.Duration
	// proceed is how long a body waits for the app's 100 Continue.
	proceed time.Duration
	// arrival is how long after a route lost its last target its requests may wait for one that follows a crash,
	// and restart how long for any other. That outlasts the default drain, stop and start timeouts together.
	arrival, restart time.Duration
	// streamGrace is how long a stream may hold up a restart while nothing else can serve.
	streamGrace time.Duration
	// clientIdle is how long a client's idle connection is kept, and proxyIdle a trusted proxy's. A proxy must be
	// the one to close, or it may send a request just as the router does. Google's waits for 600 s.
	clientIdle, proxyIdle time.Duration
	// refused is how long a request that no target accepted waits for the table to change.
	refused time.Duration
	// held and heldPerApp bound the requests that wait for either reason.
	held, heldPerApp int64
	// linger is how long a client may go on sending once the app has finished.
	linger time.Duration
	// drain is how long a stopping router waits for the requests in flight, and leave for the answer to
	// its goodbye.
	drain, leave time.Duration
	// balancer is the longest that a drain waits for outside load balancers to leave.
	balancer time.Duration
}

func defaultLimits() limits {
	return limits{
		firstTable:  3 * time.Second,
		head:        10 * time.Second,
		stall:       time.Minute,
		firstWord:   5 * time.Millisecond,
		opening:     500 * time.Millisecond,
		fresh:       250 * time.Millisecond,
		idle:        30 * time.Second,
		avoid:       3 * time.Second,
		proceed:     time.Second,
		arrival:     10 * time.Second,
		restart:     5 * time.Minute,
		streamGrace: 2 * time.Second,
		clientIdle:  3 * time.Minute,
		proxyIdle:   620 * time.Second,
		refused:     2 * time.Second,
		held:        16384,
		heldPerApp:  4096,
		linger:      5 * time.Second,
		drain:       30 * time.Second,
		leave:       2 * time.Second,
		balancer:    3 * time.Minute,
	}
}
