package server

import (
	"os"
	"runtime"
)

// headroomBytes is how much more garbage may gather between two collections.
const headroomBytes = 48 << 20

// keepHeadroom has the collector run less often until release is called. Diego's cells call for each instance
// apart, which makes much garbage beside a small heap. An operator's own settings stand.
func keepHeadroom() (release func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	// The collector has no setting for a least heap, but counts this, which is never touched and so takes no memory.
	ballast := make([]byte, headroomBytes)
	return func() { runtime.KeepAlive(ballast) }
}
