package process

import (
	"bytes"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"
)

// Tag is a random number that every process of a tree carries. Zero is no tag.
//
// It is the soft RLIMIT_LOCKS, which Linux has not enforced since 2.4. Unlike a session, a parent, the
// environment or an open file, that survives all that a daemon does to detach itself, and unlike a cgroup
// it takes no privilege.
type Tag uint64

// NewTag makes a tag, or none if a hard limit leaves no room for one.
func NewTag() Tag {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil || limit.Max != unix.RLIM_INFINITY {
		return 0
	}
	// All bits of a 32-bit limit are ones at infinity, and shells print limits as signed numbers.
	const floor = 1 << (strconv.IntSize - 2)
	return Tag(floor + rand.Uint64N(floor-1)) //nolint:gosec // A process that copies a tag only gets itself stopped.
}

// apply gives the tag to this process, and so to the children that it starts until it calls remove.
func (t Tag) apply() (remove func(), err error) {
	if t == 0 {
		return func() {}, nil
	}
	var before unix.Rlimit
	tagged := unix.Rlimit{Cur: uint64(t), Max: unix.RLIM_INFINITY}
	if err := unix.Prlimit(0, unix.RLIMIT_LOCKS, &tagged, &before); err != nil {
		return nil, err
	}
	return func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &before) }, nil
}

// readTag asks /proc, which unlike prlimit answers about the processes of other users too.
func readTag(pid int) (Tag, error) {
	var buffer [2048]byte
	limits, err := readProc(pid, "limits", buffer[:])
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(limits, []byte("Max file locks"))
	soft, _, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	tag, _ := strconv.ParseUint(string(soft), 10, 64) // "unlimited" gives no tag.
	return Tag(tag), nil
}
