package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/artifact/archive"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/runner/program/transfer"
	"github.com/belay-run/belay/internal/core/model"
)

const maxResult = 10 << 10

// transfer runs a download or an upload. If the step has a name, its progress goes to the output.
func (e executor) transfer(ctx context.Context, verb, name string, do func() (size int64, _ error)) error {
	defer debug.FreeOSMemory() // The supervisor may wait for months afterwards.
	stdout, stderr := e.stdout, e.stderr
	if name == "" {
		stdout, stderr = e.null, e.null
	}
	doing := strings.TrimSpace(verb + "ing " + name)
	printLine(stdout, doing+"...")
	size, err := do()
	switch {
	case err == nil:
		printLine(stdout, fmt.Sprintf("%sed %s (%s)", verb, name, humanize.IBytes(uint64(size))))
		return nil
	case ctx.Err() != nil:
		return errStopped
	}
	err = fmt.Errorf("%s failed: %w", doing, err)
	printLine(stderr, err.Error())
	return err
}

func (e executor) download(ctx context.Context, step *model.DownloadStep) (int64, error) {
	defer e.clock.begin()()
	user, home, err := e.LookupUser(step.GetUser())
	if err != nil {
		return 0, err
	}
	file, err := transfer.NewClient(e.Cache).Download(ctx, transfer.Source{
		URL: step.GetUrl(), CacheKey: step.GetCacheKey(),
		Checksum: transfer.Checksum{Algorithm: step.GetChecksumAlgorithm(), Digest: step.GetChecksum()},
	})
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Content.Size(), e.asUser(user, func() error {
		return archive.Unpack(ctx, file.Content, process.Absolute(home, step.GetTo()), archive.DefaultLimits())
	})
}

func (e executor) upload(ctx context.Context, step *model.UploadStep) (int64, error) {
	file, size, err := e.openAs(step.GetUser(), step.GetFrom())
	if err != nil {
		return 0, fmt.Errorf("cannot read %q: %w", step.GetFrom(), err)
	}
	defer file.Close()
	return size, transfer.NewClient(e.Cache).Upload(ctx, step.GetUrl(), io.NewSectionReader(file, 0, size))
}

// openAs opens a plain file with a user's rights. Its errors leave the path to the caller.
func (p Plan) openAs(username, path string) (file *os.File, size int64, _ error) {
	user, home, err := p.LookupUser(username)
	if err != nil {
		return nil, 0, err
	}
	err = p.asUser(user, func() (err error) {
		// Opening a FIFO would wait for a writer.
		file, err = os.OpenFile(process.Absolute(home, path), os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		return err
	})
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, 0, failure.Err
	} else if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, 0, errors.New("it is not a plain file")
	}
	return file, info.Size(), nil
}

// result reads the result file, if one of the steps' users may.
func (p Plan) result() ([]byte, error) {
	path := p.Program.GetResultFile()
	var first error
	for _, user := range Users(p.Program) {
		file, _, err := p.openAs(user, path)
		if err == nil {
			return readResult(file, path)
		}
		first = cmp.Or(first, err)
	}
	return nil, fmt.Errorf("cannot read the result file %q: %w", path, first)
}

func readResult(file *os.File, path string) ([]byte, error) {
	defer file.Close()
	result, err := io.ReadAll(io.LimitReader(file, maxResult+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the result file %q: %w", path, err)
	}
	if len(result) > maxResult {
		return nil, fmt.Errorf("the result file %q is larger than %s", path, humanize.IBytes(maxResult))
	}
	return result, nil
}
