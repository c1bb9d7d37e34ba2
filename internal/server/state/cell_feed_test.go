package state_test

import (
	"slices"
	"testing"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

func TestACellIsWokenOnlyByWhatMayConcernIt(t *testing.T) {
	writer, _ := start(t)
	do(t, writer, func(tx *state.Tx) { tx.Put(&model.Volume{Id: "v", App: "db", Cell: "c"}) })
	cells := []string{"a", "b", "c"}
	feeds := map[string]*state.CellFeed{}
	news := map[string]<-chan struct{}{}
	for _, cell := range cells {
		feeds[cell] = writer.FeedCell(cell)
		defer feeds[cell].Close()
		_, update := feeds[cell].Next()
		news[cell] = update.Outdated
		if !update.Resync {
			t.Fatalf("%s begins without a resync", cell)
		}
	}
	member := slotOn("a", 1)
	member.Member = new(model.Member)
	for _, step := range []struct {
		what  string
		write func(*state.Tx)
		woken []string
	}{
		{"an instance", func(tx *state.Tx) { tx.Put(slotOn("a", 0)) }, []string{"a"}},
		{"its move", func(tx *state.Tx) { tx.Put(slotOn("b", 0)) }, []string{"a", "b"}},
		{"an app", func(tx *state.Tx) { tx.Put(&model.App{Name: "web"}) }, nil},
		{"a member", func(tx *state.Tx) { tx.Put(member) }, []string{"a", "c"}},
		{"a run", func(tx *state.Tx) { tx.Put(&model.Run{Id: "r", Cell: "b"}) }, []string{"b"}},
		{"a new address", func(tx *state.Tx) { tx.Put(&model.Cell{Name: "b", Ip: "127.0.0.2"}) }, []string{"b", "c"}},
		{"a drain", func(tx *state.Tx) { tx.Put(&model.Cell{Name: "b", Ip: "127.0.0.2", Cordoned: true}) },
			[]string{"b"}},
		{"a machine's token", func(tx *state.Tx) { tx.Put(&model.Token{Id: "t", Machine: "a"}) }, []string{"a"}},
		{"its addresses", func(tx *state.Tx) { tx.Put(&model.Token{Id: "t", Machine: "a", AddressedAt: 9}) }, cells},
		{"forgetting it", func(tx *state.Tx) { tx.Delete(&model.Token{Id: "t"}) }, cells},
	} {
		before := writer.Snapshot()
		do(t, writer, step.write)
		for _, cell := range cells {
			woken := len(news[cell]) > 0
			last, update := feeds[cell].Next()
			want := slices.Contains(step.woken, cell)
			if woken != want || (len(update.Commits) > 0) != want || (last == before) != want || update.Resync {
				t.Errorf("%s: %s is woken: %t, with %+v", step.what, cell, woken, update)
			}
		}
	}
}

func TestACellThatFallsBehindMustResync(t *testing.T) {
	writer, _ := start(t)
	feed := writer.FeedCell("a")
	defer feed.Close()
	feed.Next()
	do(t, writer, func(tx *state.Tx) {
		for index := range int32(10_001) {
			tx.Put(slotOn("a", index))
		}
	})
	if _, update := feed.Next(); !update.Resync || len(update.Commits) > 0 {
		t.Errorf("got %d commits, and the resync is %t", len(update.Commits), update.Resync)
	}
}

func TestAPortIsTakenForAsLongAsAnInstanceHasIt(t *testing.T) {
	writer, _ := start(t)
	for _, step := range []struct {
		write func(*state.Tx)
		want  [2]bool
	}{
		{func(tx *state.Tx) {
			tx.Put(slotOn("a", 0))
			tx.Put(slotOn("a", 1))
		}, [2]bool{true, false}},
		{func(tx *state.Tx) { tx.Put(slotOn("b", 0)) }, [2]bool{true, true}},
		{func(tx *state.Tx) {
			tx.Put(&model.Slot{App: "web", Retiring: []*model.Instance{slotOn("b", 0).Current}})
		}, [2]bool{true, true}},
		{func(tx *state.Tx) { tx.Delete(slotOn("a", 1)) }, [2]bool{false, true}},
		{func(tx *state.Tx) { tx.Delete(slotOn("b", 0)) }, [2]bool{false, false}},
	} {
		do(t, writer, step.write)
		s := writer.Snapshot()
		for i, cell := range []string{"a", "b"} {
			has := s.InstanceHasPort(cell, 1)
			slots := slices.Collect(s.SlotsOn(cell))
			if has != step.want[i] || (len(slots) > 0) != step.want[i] {
				t.Fatalf("want %v, and on %s the port is taken: %t, by %v", step.want, cell, has, slots)
			}
		}
	}
}
