package placement

import (
	"cmp"
	"slices"
)

// Choice is the cell for a request, or else the reason why it fits nowhere.
type Choice struct {
	Cell   string
	Reason string
}

// Spread counts one app's instances by the name of their cell.
type Spread map[string]int

// Place answers a batch of requests, in their order, having placed the largest first.
func Place(cells []Cell, spreads map[string]Spread, requests []Request) []Choice {
	order := make([]int, len(requests))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(requests[b].Memory, requests[a].Memory) })

	a := newAuction(cells, spreads)
	choices := make([]Choice, len(requests))
	for _, i := range order {
		request := requests[i]
		winner := a.choose(&request)
		if winner == noCell {
			choices[i].Reason = explain(a.cells, &request)
			continue
		}
		a.add(request, winner, +1)
		a.cells[winner].Starting++
		choices[i].Cell = cells[winner].Name
	}
	return choices
}

// noCell is the number of no cell.
const noCell = -1

// auction places one batch of requests. It knows cells by their numbers in its list, since each request looks
// at every one.
type auction struct {
	cells  []Cell
	number map[string]int
	zoneOf []int
	// counts has each app's instances by cell, filled from spreads as the app comes up.
	spreads map[string]Spread
	counts  map[string]map[int]int
	// onCell and inZone have the counts of one app, which selectApp picks.
	app            string
	onCell, inZone []int
}

func newAuction(cells []Cell, spreads map[string]Spread) *auction {
	a := &auction{
		cells: slices.Clone(cells), number: make(map[string]int, len(cells)), zoneOf: make([]int, len(cells)),
		spreads: spreads, counts: map[string]map[int]int{}, onCell: make([]int, len(cells)),
	}
	zones := map[string]int{}
	for i := range cells {
		zone, known := zones[cells[i].Zone]
		if !known {
			zone = len(zones)
			zones[cells[i].Zone] = zone
		}
		a.number[cells[i].Name] = i
		a.zoneOf[i] = zone
	}
	a.inZone = make([]int, len(zones))
	return a
}

func (a *auction) selectApp(app string) {
	if a.app == app && a.counts[app] != nil {
		return
	}
	for i := range a.counts[a.app] {
		a.onCell[i], a.inZone[a.zoneOf[i]] = 0, 0
	}
	a.app = app
	if a.counts[app] == nil {
		a.counts[app] = map[int]int{}
		for name, n := range a.spreads[app] {
			if i, known := a.number[name]; known {
				a.counts[app][i] = n
			}
		}
	}
	for i, n := range a.counts[app] {
		a.onCell[i] = n
		a.inZone[a.zoneOf[i]] += n
	}
}

// add counts an instance onto a cell if sign is +1, and off it if sign is -1.
func (a *auction) add(request Request, i, sign int) {
	a.selectApp(request.App)
	a.counts[request.App][i] += sign
	a.onCell[i] += sign
	a.inZone[a.zoneOf[i]] += sign
	cell := &a.cells[i]
	cell.Free = cell.Free.Plus(-sign, request.Resources)
	if request.Only != "" {
		cell.Free.Memory += int64(sign) * request.Frees[cell.Name] // That was set aside for this very instance.
	}
	cell.FreePorts -= sign * request.Ports
	cell.Instances += sign
}

func (a *auction) choose(request *Request) (winner int) {
	if i, known := a.number[cmp.Or(request.Only, request.Prefer)]; known && reject(&a.cells[i], request) == fits {
		return i
	}
	winner = noCell
	if request.Only != "" {
		return winner
	}
	a.selectApp(request.App)
	var best score
	for i := range a.cells {
		// A score costs less than the filters, and few beat the best so far.
		s := a.score(i, request.Memory)
		if (winner == noCell || s.beats(best)) && reject(&a.cells[i], request) == fits {
			winner, best = i, s
		}
	}
	return winner
}
