package e2e

import (
	"testing"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

// The two pieces of news are that cell a is back, and that the replacement on cell b is ready.
// Both are true before the server hears either, and the links decide which it hears first.
func TestACellThatReturnsAsItsReplacementTurnsReadyLeavesOneInstance(t *testing.T) {
	for _, first := range []string{"the cell", "the replacement", "either"} {
		t.Run(first+" first", func(t *testing.T) {
			c, front := machines(t)
			a := c.Cell("a")
			web := c.App("web", 1)
			web.Ready = cluster.Probe{HTTP: "/ready"}
			c.Apply(web)
			old := c.Settled("web", 1)[0]
			b := c.Cell("b")
			load := front.Load(web)

			c.Set(steer.Stall, "web")
			a.Link.Freeze()
			c.AwaitEvent("instance.suspect", old.ID)
			replacement := c.AwaitInstance("web", starting)
			b.Link.Freeze()
			c.Clear(steer.Stall, "web")
			c.AwaitEntry(replacement.ID, journal.Ready)

			switch first {
			case "the cell":
				a.Link.Heal()
				c.AwaitEvent("instance.retiring", replacement.ID)
			case "the replacement":
				b.Link.Heal()
				c.AwaitEvent("instance.retiring", old.ID)
			}
			a.Link.Heal()
			b.Link.Heal()

			winner, loser := old, replacement
			left := c.Settled("web", 1)
			if first == "the replacement" || first == "either" && left[0].ID == replacement.ID {
				winner, loser = loser, winner
			}
			equal(t, "what is left", ids(left...), ids(winner))
			unroutedBeforeSignal(t, c, loser)
			undisturbed(t, c, winner)
			servedBy(t, load, winner)
			checkSlots(t, c.Events())
			load.Clean()
		})
	}
}
