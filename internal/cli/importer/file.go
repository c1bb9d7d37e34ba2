package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Limits on what is read.
const (
	maxFileBytes = 1 << 20
	maxFiles     = 200 // Compose files, with those that they include and extend
	maxApps      = 1000
	maxDepth     = 32
	maxExtends   = 100 // services in a chain
	maxHostFlags = 100 // flags such as -h in one command
	maxDefaults  = 200 // variables such as ${A:-x} in one line
	// An alias, a variable, a range of ports or what is extended counts towards these each time it is used.
	maxValues    = 25_000
	maxTextBytes = 16 << 20
	// Copying a value, or validating it again, is cheaper for compose-go than reading it. So many cost as much as one.
	copiesPerValue = 50
	checksPerValue = 3
	// Each port of a range becomes a mapping.
	valuesPerPort = 2
	// A long text is searched for addresses, and counts as several values.
	bytesPerValue = 64
)

// file is a text that was read.
type file struct {
	// name is what the user is told.
	name string
	// folder is absolute. Relative paths start there.
	folder string
	text   string
}

func (f file) at(line int) position { return position{f.name, line} }

func (f file) inputError(problem *yamldoc.Problem) error {
	return f.at(problem.Line).inputError(problem.Cause, problem.Fix)
}

// about is the target of a note on a key that has no line in the file.
func (f file) about(key string) noteTarget { return noteTarget{position: f.at(0), key: key} }

// path is what compose-go calls the file.
func (f file) path() string { return filepath.Join(f.folder, filepath.Base(f.name)) }

// readInput reads a file that the user named, which may be a pipe.
func readInput(path string, stdin io.Reader) (file, error) {
	if path == "-" {
		return readText("stdin", ".", stdin)
	}
	from, err := os.Open(path)
	if err != nil {
		return file{}, unreadable(path, err)
	}
	defer from.Close()
	info, err := from.Stat()
	switch {
	case err != nil:
		return file{}, unreadable(path, err)
	case info.IsDir():
		return file{}, position{file: path}.inputError("this is a folder",
			"name a Procfile or a Compose file"+exampleFile(path))
	case info.Mode().IsRegular():
		return readText(path, filepath.Dir(path), from)
	default:
		return readText(path, ".", from)
	}
}

// exampleFile names a file in a folder that could be imported.
func exampleFile(folder string) string {
	names := []string{"compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Procfile"}
	if i := slices.IndexFunc(names, func(name string) bool { return exists(filepath.Join(folder, name)) }); i >= 0 {
		return ", such as " + filepath.Join(folder, names[i])
	}
	return ""
}

// readNamed reads a file that another one names.
func readNamed(path string) (file, error) {
	data, err := readBytes(path)
	if err != nil {
		return file{}, err
	}
	return decode(displayPath(path), filepath.Dir(path), data)
}

// readBytes refuses a pipe or a device, which might never end.
func readBytes(path string) ([]byte, error) {
	if path == os.DevNull {
		return nil, nil
	}
	name := displayPath(path)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, position{file: name}.inputError("this is not a plain file", "name one that is")
	}
	from, err := os.Open(path)
	if err != nil {
		return nil, unreadable(name, err)
	}
	defer from.Close()
	return readAll(name, from)
}

func readText(name, folder string, from io.Reader) (file, error) {
	data, err := readAll(name, from)
	if err != nil {
		return file{}, err
	}
	return decode(name, folder, data)
}

func readAll(name string, from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if len(data) > maxFileBytes {
		return nil, position{file: name}.inputError("the file is over the limit of "+model.FormatSize(maxFileBytes),
			"check that it is the right one")
	}
	return data, nil
}

func decode(name, folder string, data []byte) (file, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return file{}, unreadable(name, err)
	}
	text, problem := yamldoc.Decode(data)
	f := file{name: name, folder: folder, text: text}
	if problem != nil {
		return file{}, f.inputError(problem)
	}
	return f, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return position{file: name}.inputError(err.Error(), "check the path and its permissions")
}

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// displayPath shortens a path that lies in the working folder.
func displayPath(path string) string {
	if here, err := os.Getwd(); err == nil {
		if short, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(short) {
			return short
		}
	}
	return path
}

// charge counts values and bytes against the limits, since aliases, variables and ranges can multiply them. It
// reports whether the import may go on.
func (im *importer) charge(at position, values, textBytes int) bool {
	const fix = "repeat less through aliases, variables, extends, env files and ranges of ports, " +
		"or import the services in groups"
	im.values += values
	im.textBytes += textBytes
	switch {
	case im.values > maxValues:
		im.fail(at.inputError(fmt.Sprintf("there are more than %d values", maxValues), fix))
	case im.textBytes > maxTextBytes:
		im.fail(at.inputError("the values add up to more than "+model.FormatSize(maxTextBytes), fix))
	}
	return im.firstError == nil
}

func (im *importer) fail(err error) {
	im.firstError = cmp.Or(im.firstError, err)
}
