package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Setting is where and as whom a command runs, and with which variables.
type Setting struct {
	Dir string   `json:"dir"`
	Env []string `json:"env"`
	// User is nil for this process's own.
	User *User `json:"user,omitempty"`
	// Container is nil for the machine itself. Otherwise the paths and the user are those of this container.
	Container *Container `json:"box,omitempty"`
}

// Command is a program that has been found, with its arguments.
type Command struct {
	Setting
	Path string   `json:"path"`
	Args []string `json:"args"`
}

// Command finds the program that args begin with, as a shell in this setting would.
func (s Setting) Command(args []string) (command Command, err error) {
	switch {
	case len(args) == 0 || args[0] == "":
		return Command{}, errors.New("the command is empty")
	case s.Container == nil:
		return s.command(args)
	}
	err = s.Container.InRoot(func() (err error) {
		command, err = s.command(args)
		return err
	})
	return command, err
}

// where says, for an error, whose file system the paths are in.
func (s Setting) where() string {
	if s.Container != nil {
		return "in its image"
	}
	return "on this cell"
}

func (s Setting) command(args []string) (Command, error) {
	switch info, err := os.Stat(s.Dir); {
	case errors.Is(err, fs.ErrNotExist):
		return Command{}, fmt.Errorf("the folder %q does not exist %s; create it there, or change `dir`",
			s.Dir, s.where())
	case err != nil:
		return Command{}, fmt.Errorf("cannot use the folder %q: %w; change `dir`", s.Dir, errors.Unwrap(err))
	case !info.IsDir():
		return Command{}, fmt.Errorf("%q is not a folder; change `dir`", s.Dir)
	}
	path, err := s.find(args[0])
	return Command{Setting: s, Path: path, Args: args}, err
}

func (s Setting) find(program string) (string, error) {
	if strings.Contains(program, "/") {
		path := Absolute(s.Dir, program)
		return path, s.checkProgram(path)
	}
	search := EnvMap(s.Env)["PATH"]
	// The cell's PATH may have folders that only root can enter. A program there is the last choice. Its start then
	// fails with an error that names the folder.
	var blocked string
	for _, dir := range filepath.SplitList(search) {
		switch path := Absolute(s.Dir, filepath.Join(dir, program)); {
		case s.checkProgram(path) != nil:
		case s.User.BlockedAt(filepath.Dir(path)) == "":
			return path, nil
		case blocked == "":
			blocked = path
		}
	}
	if blocked != "" {
		return blocked, nil
	}
	advice := "install it " + s.where() + ", or give its full path"
	if s.checkProgram(Absolute(s.Dir, program)) == nil {
		advice = fmt.Sprintf("write %q for the one in %s", "./"+program, s.Dir)
	} else if strings.Contains(program, " ") {
		advice = "give each argument as an item of its own"
	}
	return "", fmt.Errorf("the program %q is not in PATH; %s (PATH is %s)", program, advice, search)
}

// Absolute resolves a path against a folder. An empty path is the folder itself.
func Absolute(dir, path string) string {
	switch {
	case path == "":
		return dir
	case filepath.IsAbs(path):
		return path
	}
	// Not Join, which would resolve ".." without regard to symbolic links.
	return strings.TrimSuffix(dir, "/") + "/" + strings.TrimPrefix(path, "./")
}

func (s Setting) checkProgram(path string) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the program %q does not exist %s; put it there, or check `command` and `dir`",
			path, s.where())
	case err != nil:
		return fmt.Errorf("cannot run %q: %w", path, errors.Unwrap(err))
	case info.IsDir():
		return fmt.Errorf("%q is a folder, not a program; check `command`", path)
	case info.Mode()&0o111 == 0:
		return fmt.Errorf("%q is not executable; run chmod +x on it", path)
	}
	return nil
}

// explain adds advice to a failure to start a program that had been found.
func (c Command) explain(err error) error {
	var advice string
	switch {
	case errors.Is(err, unix.ENOENT):
		advice = "its interpreter is missing: check its #! line, also for a Windows line end, " +
			"or the C library that it was built for"
	case errors.Is(err, unix.ENOEXEC):
		advice = "it is built for another kind of machine, or is a script with no #! line"
	case errors.Is(err, unix.E2BIG):
		advice = "its arguments or environment are too large: put large values in `files`"
	case errors.Is(err, unix.ETXTBSY):
		advice = "it is still being written"
	case errors.Is(err, unix.EACCES) && c.User != nil:
		advice = fmt.Sprintf("user %q may not run it: check its mode", c.User.Name)
		for _, dir := range []string{filepath.Dir(c.Path), c.Dir} {
			if blocked := c.User.BlockedAt(dir); blocked != "" {
				advice = fmt.Sprintf("user %q may not enter %s on the way to %s: "+
					"run chmod o+x on it, or use another folder", c.User.Name, blocked, dir)
			}
		}
	case errors.Is(err, unix.EACCES):
		advice = "check its mode and that of " + c.Dir + ", and that its file system is not mounted noexec"
	default:
		return fmt.Errorf("cannot run %q: %w", c.Path, err)
	}
	return fmt.Errorf("cannot run %q: %w; %s", c.Path, err, advice)
}

// MemoryFile returns a file that is on no disk and holds a value as JSON. Its offset is at the start.
func MemoryFile(value any) (_ *os.File, size int, _ error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, 0, err
	}
	fd, err := unix.MemfdCreate("belay", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, 0, err
	}
	file := os.NewFile(uintptr(fd), "memfd")
	if _, err := file.WriteAt(data, 0); err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, len(data), nil
}

// CloseAll closes files whose errors do not matter. A nil one is skipped.
func CloseAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
