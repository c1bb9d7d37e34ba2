package lookup_test

import (
	"testing"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
)

func TestUnknownNamesSuggestTheNearest(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.MustApply(clustertest.Manifest("website", "serve", 2))
		_, err := w.Scale(w.Ctx, "websit", 1)
		w.Refused(err, refusal.CodeNotFound, "did you mean website?")
		_, err = w.Restart(w.Ctx, "website", new(int32(2)), false)
		w.Refused(err, refusal.CodeNotFound, "from 0 to 1")
		_, err = w.Drain(w.Ctx, "\x1b[2J", false)
		w.Refused(err, refusal.CodeNotFound, `"\x1b[2J"`)
	})
}
