package control_test

import (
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
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// expectAside checks that web alone is set aside, says why, and leaves the other apps' commands working.
func expectAside(w *clustertest.World, cause string) {
	w.T.Helper()
	waiting := strings.Join(w.Waiting(w.Snapshot(), w.Snapshot().App("web")), "\n")
	if !strings.Contains(waiting, "web is set aside") || !strings.Contains(waiting, cause) {
		w.T.Errorf("web waits for %q", waiting)
	}
	deploy := w.MustApply(clustertest.Manifest("other", "serve", 1)).Operation
	w.Advance(70*time.Second, "a")
	w.Expect(deploy, "succeeded", "")
	if w.Snapshot().App("web").SetAside == "" || w.Snapshot().Cell("a").Lost {
		w.T.Errorf("web is %v, and its cell %v", w.Snapshot().App("web"), w.Snapshot().Cell("a"))
	}
}

func TestAnAppWhoseRulesPanicIsSetAsideAlone(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		w.MustApply(clustertest.Manifest("web", "serve", 1))
		w.Settle("a")
		first, revision := w.Web(), w.Snapshot().Revision("web", 1)
		w.OK(w.Writer.Do(w.Ctx, func(tx *state.Tx) error {
			tx.Delete(revision)
			return nil
		}))
		w.Report("a", lifecycle.Exited)
		expectAside(w, "nil pointer")
		if w.Web().Id != first.Id {
			t.Errorf("its instance became %v", w.Web())
		}

		// No cell sends a report twice, so the one that could not be taken in must have been kept.
		w.Report("a", lifecycle.Exited)
		w.OK(w.Writer.Do(w.Ctx, func(tx *state.Tx) error {
			tx.Put(revision)
			return nil
		}))
		w.Advance(31 * time.Second)
		crash := w.Snapshot().Slot("web", 0).LastCrash
		if w.Snapshot().App("web").SetAside != "" || crash.GetInstance() != first.Id {
			t.Errorf("once fixed it is %v, with the crash %v", w.Snapshot().App("web"), crash)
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
	clustertest.Run(t, func(w *clustertest.World) {
		w.Options.Guest = undoer{}
		w.Stop()
		w.Start()
		w.AddCell("a")
		w.Expect(w.MustApply(clustertest.Manifest("web", "serve", 1)).Operation, "failed", "from coming to rest")
		expectAside(w, "from coming to rest")

		// A command has the rules tried at once.
		w.Expect(clustertest.Must(w.Scale(w.Ctx, "web", 0))(w), "succeeded", "")
	})
}

// Go cannot stop a loop from outside, so the writer's bound on passes is enough only while each pass ends.
func TestTheRulesLoopOnlyOverTheirInput(t *testing.T) {
	// Each of these has a loop that takes at least one byte off a string in every turn, and ends when it is empty.
	consumesAString := []string{"Pieces", "MatchRoute"}
	files, err := filepath.Glob("../../core/*/*.go")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no rules: %v", err)
	}
	positions := gotoken.NewFileSet()
	for _, path := range files {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(positions, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if loop, ok := node.(*ast.ForStmt); ok && (loop.Cond == nil || loop.Post == nil) {
				t.Errorf("%s: this loop has no bound", positions.Position(loop.Pos()))
			}
			function, ok := node.(*ast.FuncDecl)
			return !ok || file.Name.Name != "model" || !slices.Contains(consumesAString, function.Name.Name)
		})
	}
}
