package logs

import (
	"fmt"
	"testing"
	"time"
)

func TestAFrequentJobPushesOutOnlyItsOwnLogs(t *testing.T) {
	dir := t.TempDir()
	limits := func(l *Limits) { l.Ended = 5 }
	store := open(t, dir, limits)
	end := func(source Source, owner string) {
		log := store.Log(source)
		log.SetOwner(owner)
		log.Close()
		store.Prune(time.Now())
	}
	run := func(n int) Source { return Source{App: fmt.Sprint("_task-", n), Instance: "a"} }
	migration := run(-1)
	end(web, "web")
	end(migration, "tasks:web")
	for n := range 20 {
		if n == 10 {
			store = open(t, dir, limits)
		}
		end(run(n), "tasks:cron")
	}
	for source, want := range map[Source]bool{
		web:       true,
		migration: true,
		run(16):   false,
		run(17):   true,
		run(19):   true,
	} {
		if store.Has(source) != want {
			t.Errorf("the log of %s is kept: %t", source.App, !want)
		}
	}
}
