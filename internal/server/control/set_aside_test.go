package control_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	gotoken "go/token"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

func TestTheRevisionThatWaitsOutAReleaseIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		for n := range 20 {
			w.apply(manifest("web", fmt.Sprint("version ", n), 0))
		}
		must(w.Rollback(w.ctx, "web", 1))(w)
		released := manifest("web", "newest", 1)
		released.Spec.Release = &model.Command{Shell: "migrate"}
		w.apply(released)
		must(w.Scale(w.ctx, "web", 1))(w)
		w.hear("a")
		if app := w.now().App("web"); app.SetAside != "" || w.web().GetRevision() != 1 || !w.web().Ready {
			t.Errorf("the app is %v, with the instance %v", app, w.web())
		}
	})
}

// expectAside checks that web alone is set aside, says why, and leaves the other apps' commands working.
func (w *world) expectAside(cause string) {
	w.t.Helper()
	waiting := strings.Join(w.Waiting(w.now(), w.now().App("web")), "\n")
	if !strings.Contains(waiting, "web is set aside") || !strings.Contains(waiting, cause) {
		w.t.Errorf("web waits for %q", waiting)
	}
	deploy := w.apply(manifest("other", "serve", 1)).Operation
	w.pass(70*time.Second, "a")
	w.expect(deploy, "succeeded", "")
	if w.now().App("web").SetAside == "" || w.now().Cell("a").Lost {
		w.t.Errorf("web is %v, and its cell %v", w.now().App("web"), w.now().Cell("a"))
	}
}

func TestAnAppWhoseRulesPanicIsSetAsideAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "serve", 1))
		w.hear("a")
		first, revision := w.web(), w.now().Revision("web", 1)
		w.ok(w.writer.Do(w.ctx, func(tx *state.Tx) error {
			tx.Delete(revision)
			return nil
		}))
		w.report("a", lifecycle.Exited)
		w.expectAside("nil pointer")
		if w.web().Id != first.Id {
			t.Errorf("its instance became %v", w.web())
		}

		// No cell sends a report twice, so the one that could not be taken in must have been kept.
		w.report("a", lifecycle.Exited)
		w.ok(w.writer.Do(w.ctx, func(tx *state.Tx) error {
			tx.Put(revision)
			return nil
		}))
		w.pass(31 * time.Second)
		crash := w.now().Slot("web", 0).LastCrash
		if w.now().App("web").SetAside != "" || crash.GetInstance() != first.Id {
			t.Errorf("once mended it is %v, with the crash %v", w.now().App("web"), crash)
		}
	})
}

// undoer deletes web's slot as soon as the rules have made it, so that they never come to rest.
type undoer struct{ control.Guest }

func (undoer) Reset()                                    {}
func (undoer) SlotOf(state.Change) (string, int32, bool) { return "", 0, false }
func (undoer) Slots(*state.Snapshot, string) iter.Seq[*model.Slot] {
	return slices.Values([]*model.Slot{})
}
func (undoer) Slot(*state.Snapshot, string, int32) (none *model.Slot) { return nil }

func (undoer) Reconcile(tx *state.Tx, _ []state.Change, _ time.Time) {
	if slot := tx.Slot("web", 0); slot != nil {
		tx.Delete(slot)
	}
}

func TestAnAppWhoseRulesNeverRestIsSetAsideAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.guest = undoer{}
		w.stop()
		w.start()
		w.addCell("a")
		w.expect(w.apply(manifest("web", "serve", 1)).Operation, "failed", "from coming to rest")
		w.expectAside("from coming to rest")

		// A command has the rules tried at once.
		w.expect(must(w.Scale(w.ctx, "web", 0))(w), "succeeded", "")
	})
}

// Go cannot stop a loop from outside, so the writer's bound on passes is enough only while each pass ends.
func TestTheRulesLoopOnlyOverTheirInput(t *testing.T) {
	for _, pkg := range []string{"lifecycle", "members", "placement", "tasks"} {
		files, err := filepath.Glob(filepath.Join("../../core", pkg, "*.go"))
		if err != nil || len(files) == 0 {
			t.Fatalf("%s has no files: %v", pkg, err)
		}
		positions := gotoken.NewFileSet()
		for _, path := range slices.DeleteFunc(files, func(path string) bool {
			return strings.HasSuffix(path, "_test.go")
		}) {
			file, err := parser.ParseFile(positions, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if loop, ok := node.(*ast.ForStmt); ok && (loop.Cond == nil || loop.Post == nil) {
					t.Errorf("%s: this loop has no bound", positions.Position(loop.Pos()))
				}
			}
		}
	}
}
