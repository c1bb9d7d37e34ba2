// Package placement decides which cell runs each instance. It is pure: cells and requests go in, and
// choices, or the reasons for having none, come out.
//
// It never promises more memory, disk or ports than a cell has. Within that it spreads an app over zones, then
// over cells, and then prefers the emptier cell and the one with fewer instances starting.
//
// It imports only package model.
package placement

import (
	"cmp"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// Cell is what a cell offers, and what is taken of it.
type Cell struct {
	Name      string
	Zone      string
	Tags      []string
	Stacks    []string
	Abilities *model.Abilities
	Cordoned  bool
	Lost      bool

	Capacity  model.Resources
	Free      model.Resources
	FreePorts int
	Instances int
	Starting  int
}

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
		if winner == nobody {
			choices[i].Reason = a.rejections(&request).explain(request)
			continue
		}
		a.add(request, winner, +1)
		a.cells[winner].Starting++
		choices[i].Cell = cells[winner].Name
	}
	return choices
}

// nobody is the number of no cell.
const nobody = -1

// auction knows cells by their numbers in its list, since each request looks at every one.
type auction struct {
	cells  []Cell
	number map[string]int
	zoneOf []int
	// counts has each app's instances by cell, filled from spreads as the app comes up.
	spreads map[string]Spread
	counts  map[string]map[int]int
	// onCell and inZone have the counts of one app, which turnTo picks.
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
		a.number[cells[i].Name], a.zoneOf[i] = i, zone
	}
	a.inZone = make([]int, len(zones))
	return a
}

func (a *auction) turnTo(app string) {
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
	a.turnTo(request.App)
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
	winner = nobody
	if request.Only != "" {
		return winner
	}
	a.turnTo(request.App)
	var best bid
	for i := range a.cells {
		// A bid costs less than the filters, and few beat the best so far.
		if b := a.bid(i, request.Memory); (winner == nobody || b.beats(best)) && reject(&a.cells[i], request) == fits {
			winner, best = i, b
		}
	}
	return winner
}

func (a *auction) rejections(request *Request) (rejected rejections) {
	for i := range a.cells {
		if cell := &a.cells[i]; request.Only == "" || cell.Name == request.Only {
			rejected.add(cell, reject(cell, request))
		}
	}
	return rejected
}

// bid is what speaks against a cell, weightiest first.
type bid struct {
	inZone, onCell int
	fullness       float64
}

const (
	// An instance that reserves no memory still counts, as this share of a cell.
	instanceWeight = 1.0 / 256
	startingWeight = instanceWeight / 4
)

// bid is for the app that the auction has turned to.
func (a *auction) bid(i int, memory int64) bid {
	cell := &a.cells[i]
	return bid{
		inZone: a.inZone[a.zoneOf[i]],
		onCell: a.onCell[i],
		fullness: float64(cell.Capacity.Memory-cell.Free.Memory+memory)/float64(max(cell.Capacity.Memory, 1)) +
			instanceWeight*float64(cell.Instances) + startingWeight*float64(cell.Starting),
	}
}

func (b bid) beats(other bid) bool {
	const rounding = 1e-9
	switch {
	case b.inZone != other.inZone:
		return b.inZone < other.inZone
	case b.onCell != other.onCell:
		return b.onCell < other.onCell
	default:
		return b.fullness < other.fullness-rounding
	}
}
