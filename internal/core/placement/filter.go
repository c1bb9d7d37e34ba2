package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// verdict is the first filter that rejects a cell.
type verdict int

const (
	fits verdict = iota
	unsupported
	lost
	cordoned
	noStack
	noTag
	noContainers
	noLimits
	noMemory
	noDisk
	noPorts

	verdicts
)

func reject(cell *Cell, request *Request) verdict {
	abilities := cell.Abilities
	contained := request.Image || request.Stack != "" && slices.Contains(abilities.GetImageStacks(), request.Stack)
	switch {
	case request.Unsupported != "":
		return unsupported
	case cell.Lost:
		return lost
	case cell.Cordoned:
		return cordoned
	case request.Stack != "" && !slices.Contains(cell.Stacks, request.Stack):
		return noStack
	case slices.ContainsFunc(request.Tags, func(tag string) bool { return !slices.Contains(cell.Tags, tag) }):
		return noTag
	case contained && !abilities.GetContainers():
		return noContainers
	case contained && (request.Limited() || request.ContainedLimit) && !abilities.GetContainerLimits(),
		!contained && request.Limited() && !abilities.GetProcessLimits():
		return noLimits
	case request.Memory > 0 && request.Memory > cell.Free.Memory+request.Frees[cell.Name]:
		return noMemory
	case request.Disk > 0 && request.Disk > cell.Free.Disk:
		return noDisk
	case request.Ports > max(cell.FreePorts, 0):
		return noPorts
	default:
		return fits
	}
}

// explain says why a request fits on no cell. It holds no figure that moves with other apps' instances, since its
// text is stored.
func explain(cells []Cell, request *Request) string {
	if request.Unsupported != "" {
		return request.Unsupported
	}
	var counts [verdicts]int
	var containerProblem string // That of the first cell which cannot run them.
	for i := range cells {
		cell := &cells[i]
		if request.Only != "" && cell.Name != request.Only {
			continue
		}
		why := reject(cell, request)
		counts[why]++
		if why == noContainers && containerProblem == "" {
			containerProblem = cell.Name + ": " + cmp.Or(cell.Abilities.GetContainerProblem(), "its belay is too old")
		}
	}
	var parts []string
	say := func(why verdict, one, many, rest string) {
		switch n := counts[why]; {
		case n == 1:
			parts = append(parts, "1 cell "+one+" "+rest)
		case n > 1:
			parts = append(parts, fmt.Sprintf("%d cells %s %s", n, many, rest))
		}
	}
	say(noMemory, "has", "have", "less than "+model.FormatSize(request.Memory)+" of memory free")
	say(noDisk, "has", "have", "less than "+model.FormatSize(request.Disk)+" of disk free")
	say(noStack, "lacks", "lack", "the stack "+request.Stack)
	say(noTag, "lacks", "lack", tagPhrase(request.Tags))
	say(noContainers, "cannot", "cannot", "run containers ("+containerProblem+")")
	say(noLimits, "cannot", "cannot", "enforce a memory limit, for want of a memory cgroup that belay may use")
	say(noPorts, "has", "have", "no free port")
	say(cordoned, "is", "are", "draining or drained")
	say(lost, "is", "are", "lost")
	if len(parts) == 0 {
		return "no cell has joined"
	}
	return strings.Join(parts, ", ")
}

func tagPhrase(tags []string) string {
	if len(tags) == 1 {
		return "the tag " + tags[0]
	}
	return "one of the tags " + strings.Join(tags, ", ")
}
