package placement

import "slices"

// Movable is an instance that could move.
type Movable struct {
	Request
	Cell string
}

// rebalanceRounds bounds the search. One round does nearly all of the work.
const rebalanceRounds = 8

// Rebalance returns, for each instance, the cell to move it to, or "" to leave it. An instance moves only if it would
// be placed better elsewhere, and only into room that is free now. The room that another move frees comes too late,
// since each replacement starts before its predecessor stops.
func Rebalance(cells []Cell, spreads map[string]Spread, instances []Movable) []string {
	a := newAuction(cells, spreads)
	room := slices.Clone(cells)
	for i := range a.cells {
		a.cells[i].Starting = 0
	}
	take := func(r Movable, i, sign int) {
		if room[i].Name != r.Cell {
			room[i].Free = room[i].Free.Plus(-sign, r.Resources)
			room[i].FreePorts -= sign * r.Ports
		}
	}

	at := make([]int, len(instances))
	for i, r := range instances {
		at[i] = a.number[r.Cell]
	}
	for range rebalanceRounds {
		moved := false
		for i, r := range instances {
			from := at[i]
			a.add(r.Request, from, -1)
			take(r, from, -1)
			at[i] = a.betterThan(from, r, room)
			a.add(r.Request, at[i], +1)
			take(r, at[i], +1)
			moved = moved || at[i] != from
		}
		if !moved {
			break
		}
	}

	moves := make([]string, len(instances))
	for i, r := range instances {
		if name := cells[at[i]].Name; name != r.Cell {
			moves[i] = name
		}
	}
	return moves
}

// betterThan returns the best cell for an instance, which is the given one unless another beats it.
func (a *auction) betterThan(winner int, r Movable, room []Cell) int {
	a.selectApp(r.App)
	best := a.score(winner, r.Memory)
	for i := range a.cells {
		s := a.score(i, r.Memory)
		if s.beats(best) && (room[i].Name == r.Cell || reject(&room[i], &r.Request) == fits) {
			winner, best = i, s
		}
	}
	return winner
}
