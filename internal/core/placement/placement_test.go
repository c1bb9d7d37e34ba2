package placement_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
)

const gig = 1 << 30

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func memory(bytes int64) model.Resources { return model.Resources{Memory: bytes} }

func cell(name, zone string, tags ...string) placement.Cell {
	return placement.Cell{
		Name:      name,
		Zone:      zone,
		Tags:      tags,
		Capacity:  memory(4 * gig),
		Free:      memory(4 * gig),
		FreePorts: 100,
	}
}

func with(c placement.Cell, change func(*placement.Cell)) placement.Cell {
	change(&c)
	return c
}

func TestPlacePicksTheBestCellOrSaysWhyNoneFits(t *testing.T) {
	web := placement.Request{App: "web", Ports: 1}
	sized := func(app string, bytes int64) placement.Request {
		return placement.Request{App: app, Resources: memory(bytes), Ports: 1}
	}
	full := with(cell("a", ""), func(c *placement.Cell) { c.Free.Memory = 0 })
	for _, test := range []struct {
		name     string
		cells    []placement.Cell
		spread   placement.Spread
		requests []placement.Request
		want     string
	}{
		{"zones before cells", []placement.Cell{cell("a", "x"), cell("b", "x"), cell("c", "y")}, nil,
			[]placement.Request{web, web, web, web}, "a c b c"},
		{"what runs counts", []placement.Cell{cell("a", "x"), cell("b", "x"), cell("c", "y")},
			placement.Spread{"a": 1, "c": 2}, []placement.Request{web}, "b"},
		{"spread before emptiness",
			[]placement.Cell{full, cell("b", "")}, placement.Spread{"b": 1}, []placement.Request{web}, "a"},
		{"the emptier cell", []placement.Cell{full, cell("b", "")}, nil, []placement.Request{web}, "b"},
		{"fewer starting", []placement.Cell{
			with(cell("a", ""), func(c *placement.Cell) { c.Starting = 1 }), cell("b", ""),
		}, nil, []placement.Request{web}, "b"},
		{"largest first", []placement.Cell{cell("a", ""), cell("b", "")}, nil,
			[]placement.Request{sized("p", gig), sized("q", gig), sized("r", 4*gig)}, "b b a"},
		{"a preference", []placement.Cell{cell("a", ""), cell("b", "")}, placement.Spread{"b": 5},
			[]placement.Request{{App: "web", Prefer: "b"}}, "b"},
		{"a preference that is full", []placement.Cell{full, cell("b", "")}, nil,
			[]placement.Request{{App: "web", Resources: memory(gig), Prefer: "a"}}, "b"},
		{"room that a predecessor frees", []placement.Cell{full}, nil, []placement.Request{{
			App:       "web",
			Resources: memory(gig),
			Frees:     map[string]int64{"a": gig},
		}}, "a"},
		{"a spec that no cell supports", []placement.Cell{cell("a", "")}, nil,
			[]placement.Request{{Unsupported: "it needs a container"}},
			"it needs a container"},
		{
			"stacks and disk",
			[]placement.Cell{
				cell("a", ""), with(cell("b", ""), func(c *placement.Cell) {
					c.Stacks = []string{"s"}
					c.Free.Disk = gig
				}),
			},
			nil, []placement.Request{
				{
					Stack:     "s",
					Resources: model.Resources{Disk: gig},
				}, {Stack: "s", Resources: model.Resources{Disk: gig}},
			},
			"b 1 cell has less than 1G of disk free, 1 cell lacks the stack s",
		},
		{"no cell", nil, nil, []placement.Request{web}, "no cell has joined"},
		{
			"every reason",
			[]placement.Cell{
				cell("a", ""), cell("b", "", "gpu"),
				with(cell("c", "", "ssd"), func(c *placement.Cell) { c.Free.Memory = 0 }),
				with(cell("d", "", "ssd"), func(c *placement.Cell) { c.FreePorts = 0 }),
				with(cell("e", "", "ssd"), func(c *placement.Cell) { c.Cordoned = true }),
				with(cell("f", "", "ssd"), func(c *placement.Cell) { c.Lost = true }),
			},
			nil, []placement.Request{{App: "web", Resources: memory(gig), Ports: 1, Tags: []string{"ssd"}}},
			"1 cell has less than 1G of memory free, 2 cells lack the tag ssd, 1 cell has no free port, " +
				"1 cell is draining or drained, 1 cell is lost",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			var got []string
			for _, choice := range placement.Place(test.cells, map[string]placement.Spread{"web": test.spread},
				test.requests) {
				got = append(got, choice.Cell+choice.Reason)
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func someCells(t *rapid.T) []placement.Cell {
	cells := make([]placement.Cell, rapid.IntRange(1, 6).Draw(t, "cells"))
	for i := range cells {
		cells[i] = placement.Cell{
			Name:      fmt.Sprint("c", i),
			Zone:      rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "zone"),
			Tags:      someTags(t),
			Cordoned:  rapid.IntRange(0, 7).Draw(t, "cordoned") == 7,
			Lost:      rapid.IntRange(0, 7).Draw(t, "lost") == 7,
			Capacity:  memory(rapid.Int64Range(1, 16).Draw(t, "memory")),
			FreePorts: rapid.IntRange(0, 20).Draw(t, "ports"),
		}
		cells[i].Free = memory(rapid.Int64Range(0, cells[i].Capacity.Memory).Draw(t, "free"))
	}
	return cells
}

func someTags(t *rapid.T) []string {
	return rapid.SampledFrom([][]string{nil, nil, nil, {"ssd"}, {"gpu", "ssd"}}).Draw(t, "tags")
}

var someRequests = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) placement.Request {
	return placement.Request{
		App:       rapid.SampledFrom([]string{"p", "q", "r"}).Draw(t, "app"),
		Resources: memory(rapid.Int64Range(0, 5).Draw(t, "memory")),
		Ports:     rapid.IntRange(1, 3).Draw(t, "ports"),
		Tags:      someTags(t),
	}
}), 0, 30)

// take reserves room for a request, or reports that the cell must not have it.
func take(c *placement.Cell, r placement.Request) bool {
	noTag := slices.ContainsFunc(r.Tags, func(tag string) bool { return !slices.Contains(c.Tags, tag) })
	if c.Lost || c.Cordoned || noTag || r.Memory > c.Free.Memory || r.Ports > c.FreePorts {
		return false
	}
	c.Free.Memory -= r.Memory
	c.FreePorts -= r.Ports
	c.Instances++
	return true
}

func named(cells []placement.Cell, name string) *placement.Cell {
	return &cells[slices.IndexFunc(cells, func(c placement.Cell) bool { return c.Name == name })]
}

func TestNoCellIsOverfilledAndNothingThatFitsIsLeftOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells, requests := someCells(t), someRequests.Draw(t, "requests")
		choices := placement.Place(cells, nil, requests)
		for i, choice := range choices {
			if choice.Cell != "" && !take(named(cells, choice.Cell), requests[i]) {
				t.Fatalf("%+v does not fit on %+v", requests[i], named(cells, choice.Cell))
			}
		}
		for i, choice := range choices {
			if choice.Cell != "" {
				continue
			}
			if choice.Reason == "" ||
				slices.ContainsFunc(cells, func(c placement.Cell) bool { return take(&c, requests[i]) }) {
				t.Fatalf("%+v was left out of %+v because %q", requests[i], cells, choice.Reason)
			}
		}
	})
}

func TestRebalanceUsesOnlyRoomThatIsFreeNow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells := someCells(t)
		spreads := map[string]placement.Spread{"p": {}, "q": {}, "r": {}}
		var instances []placement.Movable
		for _, request := range someRequests.Draw(t, "requests") {
			if c := &cells[rapid.IntRange(0, len(cells)-1).Draw(t, "home")]; take(c, request) {
				instances = append(instances, placement.Movable{Request: request, Cell: c.Name})
				spreads[request.App][c.Name]++
			}
		}
		for i, to := range placement.Rebalance(cells, spreads, instances) {
			if to == instances[i].Cell || to != "" && !take(named(cells, to), instances[i].Request) {
				t.Fatalf("%+v cannot move to %+v", instances[i], named(cells, to))
			}
		}
	})
}

func TestRebalanceMovesNoMoreThanItMust(t *testing.T) {
	for _, test := range []struct{ apps, homes, want string }{
		{"w w w w w w", "a a a a a a", "b c b c - -"},
		{"w w w w", "a a b c", "- - - -"},
		{"w w w w w w", "a a a b b b", "c - - c - -"},
		{"p q r", "a a a", "b c -"},
		{"p q", "a b", "- -"},
	} {
		cells := []placement.Cell{cell("a", ""), cell("b", ""), cell("c", "")}
		spreads := map[string]placement.Spread{}
		var instances []placement.Movable
		for i, app := range strings.Fields(test.apps) {
			r := placement.Movable{Request: placement.Request{App: app, Ports: 1}, Cell: strings.Fields(test.homes)[i]}
			take(named(cells, r.Cell), r.Request)
			if spreads[app] == nil {
				spreads[app] = placement.Spread{}
			}
			spreads[app][r.Cell]++
			instances = append(instances, r)
		}
		moves := placement.Rebalance(cells, spreads, instances)
		if want := strings.Split(strings.ReplaceAll(test.want, "-", ""), " "); !slices.Equal(moves, want) {
			t.Errorf("%s on %s moves to %q, want %q", test.apps, test.homes, moves, want)
		}
	}
}

func TestPortsFillTheRangeOnce(t *testing.T) {
	used := map[int32]bool{20002: true}
	var got []int32
	for i := range 3 {
		got = append(got, placement.Ports(20000, 20005, func(port int32) bool {
			return used[port] || slices.Contains(got, port)
		}, 2, fmt.Sprint("instance", i))...)
	}
	slices.Sort(got)
	if !slices.Equal(got, []int32{20000, 20001, 20003, 20004, 20005}) {
		t.Errorf("got %v", got)
	}
}

func BenchmarkPlace10000On1000Cells(b *testing.B) {
	cells := make([]placement.Cell, 1000)
	for i := range cells {
		cells[i] = cell(fmt.Sprint("c", i), fmt.Sprint("z", i%3))
	}
	requests := make([]placement.Request, 10_000)
	for i := range requests {
		requests[i] = placement.Request{App: fmt.Sprint("app", i/10), Resources: memory(gig / 8), Ports: 1}
	}
	for b.Loop() {
		placement.Place(cells, nil, requests)
	}
}
