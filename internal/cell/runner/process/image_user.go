package process

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

// LookupImageUser is LookupUser for a goroutine whose root is an image or a container. It reads the
// files itself, since the C library would load modules from there.
func LookupImageUser(text string) (_ *User, home string, _ error) {
	accounts, groups := readAccounts("/etc/passwd"), readAccounts("/etc/group")
	name, group, hasGroup := strings.Cut(text, ":")
	if name == "root" { // Even in an image that lists no users.
		name = "0"
	}
	if hasGroup {
		name += ":" + group
	}
	found, err := user.GetExecUser(name, &user.ExecUser{Home: "/"}, accounts, groups)
	if err != nil {
		return nil, "", fmt.Errorf("its image has no user %q; give a number, or change `user`", text)
	}
	u := &User{Name: text, UID: uint32(found.Uid), GID: uint32(found.Gid), Groups: []uint32{uint32(found.Gid)}}
	for _, group := range found.Sgids {
		if !slices.Contains(u.Groups, uint32(group)) {
			u.Groups = append(u.Groups, uint32(group))
		}
	}
	return u, found.Home, nil
}

// readAccounts takes anything but a plain file of a sane size for an empty one.
func readAccounts(path string) io.Reader {
	const most = 16 << 20
	var data []byte
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return bytes.NewReader(nil)
	}
	if file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		defer file.Close()
		data, _ = io.ReadAll(io.LimitReader(file, most))
	}
	return bytes.NewReader(data)
}
