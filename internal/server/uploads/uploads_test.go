package uploads

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

// collected is long enough for what is idle to go.
const collected = GracePeriod + 2*collectInterval

type world struct {
	*Store
	control *control.Controller
	t       *testing.T
	ctx     context.Context
	db      *sqlstore.SQLite
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		w := &world{t: t, ctx: ctx}
		key := seal.NewKey([32]byte{})
		log := slog.New(slog.DiscardHandler)
		var err error
		w.db, err = sqlstore.OpenSQLite(ctx, filepath.Join(t.TempDir(), "state.db"))
		w.ok(err)
		defer w.db.Close()
		writer, err := state.Open(ctx, key.Store(w.db), log)
		w.ok(err)
		w.control = control.New(writer, log, control.Options{})
		w.Store = New(w.db, key, writer, log)
		var parts sync.WaitGroup
		defer parts.Wait()
		defer cancel()
		parts.Go(func() { w.control.Run(ctx) })
		parts.Go(func() { w.KeepCollecting(ctx) })
		synctest.Wait()
		test(w)
	})
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) pack(size int) (*model.Source, []byte) {
	dir, content := w.t.TempDir(), make([]byte, size)
	rand.Read(content)
	w.ok(os.WriteFile(filepath.Join(dir, "file"), content, 0o600))
	tree, err := source.Scan(w.ctx, dir, "", source.Limits(), manifest.Recognise)
	w.ok(err)
	hashed, err := tree.Hash(w.ctx, func(int64) {})
	w.ok(err)
	var packed bytes.Buffer
	w.ok(tree.Pack(w.ctx, hashed, &packed, func(int64) {}))
	return hashed, packed.Bytes()
}

func (w *world) put(app string) *model.Source {
	hashed, packed := w.pack(16)
	w.ok(w.Put(w.ctx, app, hashed, bytes.NewReader(packed)))
	return hashed
}

func (w *world) offer(app string, s *model.Source) bool {
	stored, err := w.Offer(w.ctx, new(model.Token), app, s)
	w.ok(err)
	return stored
}

func (w *world) apply(app, command string, s *model.Source) error {
	spec := &model.Spec{Source: s, Command: &model.Command{Shell: command}}
	_, err := commands.New(w.control).Apply(w.ctx, []*model.Manifest{{Name: app, Instances: new(int32(0)), Spec: spec}})
	return err
}

func (w *world) get(s *model.Source) error {
	return w.Get(w.ctx, w.writer.Snapshot().Upload(s.Digest), func([]byte) error { return nil })
}

func (w *world) has(records, blobs int) {
	w.t.Helper()
	synctest.Wait()
	stored, err := w.db.ListBlobs(w.ctx)
	w.ok(err)
	if n := w.writer.Snapshot().Count(state.KindUpload); n != records || len(stored) != blobs {
		w.t.Fatalf("it has %d records and %d blobs, want %d and %d", n, len(stored), records, blobs)
	}
}

func TestASourceLastsWhileARevisionOrATaskNeedsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.put("web")
		w.ok(w.apply("web", "serve", old))
		present := w.put("web")
		w.ok(w.apply("web", "serve", present))
		time.Sleep(collected)
		w.has(2, 2)
		if seq := w.writer.Snapshot().Head.Seq; !w.offer("web", present) || w.writer.Snapshot().Head.Seq != seq {
			t.Error("offering it again was not free")
		}

		for i := range 20 {
			w.ok(w.apply("web", fmt.Sprint("serve ", i), present))
		}
		time.Sleep(collected)
		w.has(1, 1)
		w.ok(w.get(present))

		w.ok(commands.New(w.control).RunTask(w.ctx, "report", "web", &model.Spec{
			Command: &model.Command{Shell: "report"},
		}))
		_, err := commands.New(w.control).Delete(w.ctx, "web", "")
		w.ok(err)
		time.Sleep(collected)
		w.has(1, 1)
		if w.writer.Snapshot().App("web") != nil {
			t.Fatal("the app is still there")
		}
		w.ok(w.writer.Do(w.ctx, func(tx *state.Tx) error {
			tx.Delete(tx.Task("report"))
			return nil
		}))
		time.Sleep(collected)
		w.has(0, 0)
	})
}

func TestAnApplyHasTheGraceAfterAnUploadOrAnOffer(t *testing.T) {
	inWorld(t, func(w *world) {
		uploaded, offered, late := w.put("a"), w.put("b"), w.put("c")
		time.Sleep(GracePeriod)
		w.ok(w.apply("a", "serve", uploaded))
		w.offer("b", offered)
		time.Sleep(GracePeriod)
		w.ok(w.apply("b", "serve", offered))
		_, refused := errors.AsType[*refusal.Error](w.apply("c", "serve", late))
		if !refused || w.offer("c", late) {
			t.Error("an app may name a source that has gone")
		}
		w.has(2, 2)
	})
}

func TestASlowUploadIsSparedAndABrokenOneIsRemoved(t *testing.T) {
	inWorld(t, func(w *world) {
		hashed, packed := w.pack(chunkBytes + 100<<10)
		for records, breaks := range []error{io.ErrClosedPipe, nil} {
			from, to := io.Pipe()
			done := make(chan error)
			go func() { done <- w.Put(w.ctx, "web", hashed, from) }()
			_, err := to.Write(packed[:len(packed)-1])
			w.ok(err)
			time.Sleep(collected)
			w.has(0, 1)
			if breaks == nil {
				_, _ = to.Write(packed[len(packed)-1:])
			}
			_ = to.CloseWithError(breaks)
			if err := <-done; !errors.Is(err, breaks) {
				t.Fatalf("got %v, want %v", err, breaks)
			}
			w.has(records, records)
		}
	})
}

func TestADamagedSourceIsReplacedByTheNextUpload(t *testing.T) {
	inWorld(t, func(w *world) {
		hashed, packed := w.pack(16)
		w.ok(w.Put(w.ctx, "web", hashed, bytes.NewReader(packed)))
		now := w.writer.Snapshot()
		blob := now.Upload(hashed.Digest).Blob
		w.ok(w.db.RemoveBlob(w.ctx, blob, now.Head))
		if w.offer("web", hashed) {
			t.Error("a source without its chunks counts as stored")
		}
		w.ok(w.db.PutChunk(w.ctx, state.Chunk{Blob: blob, Value: packed}))
		if _, damaged := errors.AsType[*DamagedError](w.get(hashed)); !damaged || w.offer("web", hashed) {
			t.Error("a chunk that does not open went unnoticed")
		}
		w.ok(w.Put(w.ctx, "other", hashed, bytes.NewReader(packed)))
		w.has(1, 1)
		w.ok(errors.Join(w.get(hashed), w.apply("web", "serve", hashed)))
	})
}

func TestABackupKeepsTheBlobsThatItBeganWith(t *testing.T) {
	inWorld(t, func(w *world) {
		digest := w.put("web").Digest
		_, done, err := w.Hold(w.ctx, func() ([]*model.Upload, error) {
			return []*model.Upload{w.writer.Snapshot().Upload(digest)}, nil
		})
		w.ok(err)
		time.Sleep(collected)
		w.has(0, 1)
		done()
		time.Sleep(collectInterval)
		w.has(0, 0)
	})
}
