package sources

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

var uploadTime = time.Unix(1_800_000_000, 0)

// sourceRig is a cell's sources, and a server that gives each of its answers once.
type sourceRig struct {
	apiv1.UnimplementedSourceServiceHandler
	*testing.T
	sources *Cache
	reopen  func()
	source  *model.Source
	packed  []byte
	answers chan []byte
}

// FetchSource goes away in the middle of an answer that is cut short.
func (r *sourceRig) FetchSource(
	_ context.Context, _ *apiv1.FetchSourceRequest, stream *connect.ServerStream[apiv1.FetchSourceResponse],
) error {
	select {
	case data := <-r.answers:
		err := stream.Send(&apiv1.FetchSourceResponse{CreatedAt: timestamppb.New(uploadTime), Data: data})
		if len(data) == len(r.packed) {
			return err
		}
		return connect.NewError(connect.CodeUnavailable, errors.New("the server is stopping"))
	default:
		return connect.NewError(connect.CodeNotFound, errors.New("no more"))
	}
}

func (r *sourceRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newSourceRig(t *testing.T) *sourceRig {
	r, dir, home := &sourceRig{T: t, answers: make(chan []byte, 4)}, t.TempDir(), t.TempDir()
	r.must(errors.Join(os.Mkdir(dir+"/lib", 0o700), os.WriteFile(dir+"/lib/run", []byte("text"), 0o700),
		os.Symlink("lib/run", dir+"/link")))
	tree, err := source.Scan(t.Context(), dir, "", source.Limits(), manifest.Recognise)
	r.must(err)
	r.source, err = tree.Hash(t.Context(), func(int64) {})
	r.must(err)
	var packed bytes.Buffer
	r.must(tree.Pack(t.Context(), r.source, &packed, func(int64) {}))
	r.packed = packed.Bytes()

	_, handler := apiv1.NewSourceServiceHandler(r)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	r.reopen = func() {
		r.sources, err = Open(home, &client.Client{
			Sources: apiv1.NewSourceServiceClient(server.Client(), server.URL),
		}, slog.New(slog.DiscardHandler))
		r.must(err)
	}
	r.reopen()
	return r
}

// launch does what an instance does, in a new folder.
func (r *sourceRig) launch(user *process.User) (dir string, _ error) {
	done, err := r.sources.Fetch(r.Context(), r.source)
	if err != nil {
		return "", err
	}
	defer done()
	dir = r.TempDir()
	return dir, r.sources.Unpack(r.Context(), r.source, dir, user)
}

func TestOneFetchServesManyInstancesAndTheNextAgent(t *testing.T) {
	r := newSourceRig(t)
	r.answers <- r.packed[:10]
	r.answers <- r.packed
	var instances sync.WaitGroup
	for range 8 {
		instances.Go(func() {
			if _, err := r.launch(nil); err != nil {
				t.Error(err)
			}
		})
	}
	instances.Wait()

	r.must(os.WriteFile(r.sources.path("draft-1"), nil, 0o600))
	r.reopen()
	user := &process.User{UID: uint32(cmp.Or(os.Geteuid(), 1234)), GID: uint32(os.Getegid())}
	dir, err := r.launch(user)
	r.must(err)
	for _, path := range []string{".", "lib", "lib/run", "link"} {
		info, err := os.Lstat(filepath.Join(dir, path))
		r.must(err)
		owner := info.Sys().(*syscall.Stat_t).Uid
		stamped := info.ModTime().Equal(uploadTime) && info.Mode().Perm() == 0o755
		if owner != user.UID || strings.HasPrefix(path, "lib") && !stamped {
			t.Errorf("%s is %s of %d, from %s", path, info.Mode(), owner, info.ModTime())
		}
	}
	if err := r.sources.Unpack(t.Context(), r.source, dir, nil); err == nil {
		t.Error("it unpacked into a folder that is in use")
	}

	r.sources.prune(time.Now().Add(maxAge + time.Hour))
	if left, err := os.ReadDir(r.sources.dir); err != nil || len(left) > 0 {
		t.Errorf("the cache still has %v: %v", left, err)
	}
}

func TestADamagedSourceIsNeverRunAndIsFetchedAgain(t *testing.T) {
	r := newSourceRig(t)
	damaged := bytes.Clone(r.packed)
	damaged[len(damaged)-5]++
	r.answers <- damaged
	_, err := r.launch(nil)
	if err == nil || !strings.Contains(err.Error(), "cannot fetch its source: the archive is damaged") {
		t.Fatalf("got %v", err)
	}
	for _, notice := range []func(){r.reopen, func() { _, _ = r.launch(nil) }, r.reopen} {
		notice()
		r.answers <- r.packed
		if _, err := r.launch(nil); err != nil || len(r.answers) > 0 {
			t.Fatalf("it was not fetched again: %v", err)
		}
		r.must(os.WriteFile(r.sources.path(r.source.Digest), damaged, 0o600))
	}
}

func TestTheCacheKeepsWhatIsInUseAndThenTheNewestThatFit(t *testing.T) {
	now, third := time.Now(), int64(maxBytes/3)
	got := prunable(map[string]*cached{
		"new":    {bytes: third, used: now},
		"recent": {bytes: third, used: now.Add(-time.Minute)},
		"large":  {bytes: 2 * third, used: now.Add(-time.Hour)},
		"small":  {bytes: 1, used: now.Add(-2 * time.Hour)},
		"old":    {bytes: 1, used: now.Add(-maxAge - time.Hour)},
		"in use": {bytes: 2 * third, used: now.Add(-2 * maxAge), users: 1},
	}, now)
	if !slices.Equal(got, []string{"large", "old"}) {
		t.Errorf("it would remove %q", got)
	}
}
