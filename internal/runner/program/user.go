package program

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/runner/process"
)

// lookupUser returns nil for the cell's own user.
func lookupUser(name string) (user *process.User, err error) {
	if name != "" {
		user, _, err = process.LookupUser(name)
	}
	return user, err
}

func groupsOf(user *process.User) []int {
	groups := make([]int, len(user.Groups))
	for i, group := range user.Groups {
		groups[i] = int(group)
	}
	return groups
}

// as runs do with a user's rights to files, and none of root's. They hold only on do's own goroutine.
func as(user *process.User, do func() error) error {
	if user == nil {
		return do()
	}
	outcome := make(chan error)
	go func() {
		// These calls change one thread. It is never unlocked, so it runs nothing else and ends with do.
		runtime.LockOSThread()
		err := unix.Setgroups(groupsOf(user))
		_, _ = unix.SetfsgidRetGid(int(user.GID))
		_, _ = unix.SetfsuidRetUid(int(user.UID))
		// They report no failure, so only asking again tells.
		gid, _ := unix.SetfsgidRetGid(-1)
		uid, _ := unix.SetfsuidRetUid(-1)
		if err != nil || uint32(gid) != user.GID || uint32(uid) != user.UID {
			outcome <- fmt.Errorf("this cell may not act as user %q", user.Name)
			return
		}
		outcome <- do()
	}()
	return <-outcome
}
