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
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/model"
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

	Memory    int64
	Reserved  int64
	FreeDisk  int64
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
		winner, rejected := a.choose(request)
		if winner == nil {
			choices[i].Reason = rejected.explain(request)
			continue
		}
		a.add(request, winner, +1)
		winner.Starting++
		choices[i].Cell = winner.Name
	}
	return choices
}

type auction struct {
	cells   []Cell
	spreads map[string]Spread
	// apps is filled as each app comes up.
	apps map[string]*presence
}

// presence counts one app's instances by cell and by zone.
type presence struct{ cells, zones map[string]int }

func newAuction(cells []Cell, spreads map[string]Spread) *auction {
	return &auction{cells: slices.Clone(cells), spreads: spreads, apps: map[string]*presence{}}
}

func (a *auction) presence(app string) *presence {
	p := a.apps[app]
	if p == nil {
		p = &presence{cells: map[string]int{}, zones: map[string]int{}}
		if spread := a.spreads[app]; len(spread) > 0 {
			maps.Copy(p.cells, spread)
			for i := range a.cells {
				p.zones[a.cells[i].Zone] += spread[a.cells[i].Name]
			}
		}
		a.apps[app] = p
	}
	return p
}

// add counts an instance onto a cell if sign is +1, and off it if sign is -1.
func (a *auction) add(request Request, cell *Cell, sign int) {
	p := a.presence(request.App)
	p.cells[cell.Name] += sign
	p.zones[cell.Zone] += sign
	cell.Reserved += int64(sign) * request.Memory
	if request.Only != "" {
		cell.Reserved -= int64(sign) * request.Frees[cell.Name] // That was set aside for this very instance.
	}
	cell.FreeDisk -= int64(sign) * request.Disk
	cell.FreePorts -= sign * request.Ports
	cell.Instances += sign
}

func (a *auction) choose(request Request) (winner *Cell, rejected rejections) {
	p := a.presence(request.App)
	var best bid
	for i := range a.cells {
		cell := &a.cells[i]
		if request.Only != "" && cell.Name != request.Only {
			continue
		}
		if why := reject(cell, request); why != fits {
			rejected.add(cell, why)
			continue
		}
		if cell.Name == request.Prefer {
			return cell, rejected
		}
		if b := p.bid(cell, request); winner == nil || b.beats(best) {
			winner, best = cell, b
		}
	}
	return winner, rejected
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

func (p *presence) bid(cell *Cell, request Request) bid {
	return bid{
		inZone: p.zones[cell.Zone],
		onCell: p.cells[cell.Name],
		fullness: float64(cell.Reserved+request.Memory)/float64(max(cell.Memory, 1)) +
			instanceWeight*float64(cell.Instances) + startingWeight*float64(cell.Starting),
	}
}

func (b bid) beats(other bid) bool {
	const rounding = 1e-9
	if order := cmp.Or(cmp.Compare(b.inZone, other.inZone), cmp.Compare(b.onCell, other.onCell)); order != 0 {
		return order < 0
	}
	return b.fullness < other.fullness-rounding
}
