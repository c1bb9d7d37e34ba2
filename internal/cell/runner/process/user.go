package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// User is whom a process runs as.
type User struct {
	// Name is as the manifest has it.
	Name   string   `json:"name"`
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups,omitempty"`
}

// LookupUser reads a name or a uid, with a group or a gid after a colon, and finds that user's home. The
// user is nil for an empty text, and if this process is not root but already is that user.
func LookupUser(text string) (_ *User, home string, _ error) {
	if text == "" {
		return nil, "", nil
	}
	name, group, hasGroup := strings.Cut(text, ":")
	account, err := lookupAccount(name)
	if err != nil {
		return nil, "", err
	}
	if hasGroup {
		account.Gid, err = lookupGroup(group)
		if err != nil {
			return nil, "", err
		}
	}
	u := &User{Name: text}
	u.UID, _ = parseID(account.Uid)
	u.GID, _ = parseID(account.Gid)
	home = cmp.Or(account.HomeDir, "/")
	if self := os.Geteuid(); self != 0 {
		if int(u.UID) == self && (!hasGroup || int(u.GID) == os.Getegid()) {
			return nil, home, nil
		}
		return nil, "", fmt.Errorf("cannot run as user %q, because this cell does not run as root; "+
			"run the cell as root, or remove `user`", text)
	}
	groups := []string{account.Gid}
	if account.Username != "" {
		groups, err = account.GroupIds()
		if err != nil {
			return nil, "", fmt.Errorf("cannot list the groups of user %q: %w", name, err)
		}
	}
	for _, group := range groups {
		if id, ok := parseID(group); ok {
			u.Groups = append(u.Groups, id)
		}
	}
	return u, home, nil
}

// parseID refuses the highest number, which to the kernel means "leave it as it is".
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != 1<<32-1
}

func lookupAccount(name string) (*user.User, error) {
	if _, numeric := parseID(name); numeric {
		account, err := user.LookupId(name)
		if _, unknown := errors.AsType[user.UnknownUserIdError](err); unknown {
			return &user.User{Uid: name, Gid: name}, nil
		}
		return account, err
	}
	account, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return nil, fmt.Errorf("there is no user %q on this cell; create it there, or change `user`", name)
	}
	return account, err
}

func lookupGroup(name string) (gid string, _ error) {
	if _, numeric := parseID(name); numeric {
		return name, nil
	}
	group, err := user.LookupGroup(name)
	if _, unknown := errors.AsType[user.UnknownGroupError](err); unknown {
		return "", fmt.Errorf("there is no group %q on this cell; create it there, or change `user`", name)
	}
	if err != nil {
		return "", err
	}
	return group.Gid, nil
}

// IDs takes a nil user for this process's own.
func (u *User) IDs() (uid, gid int) {
	if u == nil {
		return os.Geteuid(), os.Getegid()
	}
	return int(u.UID), int(u.GID)
}

// Chown gives an open file to the user, who could not otherwise open it again as /dev/stdout. A nil user
// owns it already.
func (u *User) Chown(file *os.File) error {
	if u == nil {
		return nil
	}
	return file.Chown(u.IDs())
}

// BlockedAt names the outermost folder on the way to dir, dir included, that the user surely may not enter.
func (u *User) BlockedAt(dir string) (blocked string) {
	if u == nil || u.UID == 0 {
		return ""
	}
	for ; ; dir = filepath.Dir(dir) {
		if !u.mayEnter(dir) {
			blocked = dir
		}
		if dir == filepath.Dir(dir) {
			return blocked
		}
	}
}

func (u *User) mayEnter(dir string) bool {
	var stat unix.Stat_t
	_, err := unix.Getxattr(dir, "system.posix_acl_access", nil)
	if hasACL := err == nil; hasACL || unix.Stat(dir, &stat) != nil {
		return true // In doubt it may.
	}
	switch {
	case stat.Uid == u.UID:
		return stat.Mode&unix.S_IXUSR != 0
	case stat.Gid == u.GID || slices.Contains(u.Groups, stat.Gid):
		return stat.Mode&unix.S_IXGRP != 0
	default:
		return stat.Mode&unix.S_IXOTH != 0
	}
}
