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
	impossible
	lost
	cordoned
	lacksStack
	lacksTag
	lacksContainers
	lacksLimits
	lacksMemory
	lacksDisk
	lacksPorts

	verdicts
)

func reject(cell *Cell, request *Request) verdict {
	able := cell.Abilities
	contained := request.Image || request.Stack != "" && slices.Contains(able.GetImageStacks(), request.Stack)
	switch {
	case request.Unsupported != "":
		return impossible
	case cell.Lost:
		return lost
	case cell.Cordoned:
		return cordoned
	case request.Stack != "" && !slices.Contains(cell.Stacks, request.Stack):
		return lacksStack
	case slices.ContainsFunc(request.Tags, func(tag string) bool { return !slices.Contains(cell.Tags, tag) }):
		return lacksTag
	case contained && !able.GetContainers():
		return lacksContainers
	case contained && (request.Limited() || request.ContainedLimit) && !able.GetContainerLimits(),
		!contained && request.Limited() && !able.GetProcessLimits():
		return lacksLimits
	case request.Memory > 0 && request.Memory > cell.Free.Memory+request.Frees[cell.Name]:
		return lacksMemory
	case request.Disk > 0 && request.Disk > cell.Free.Disk:
		return lacksDisk
	case request.Ports > max(cell.FreePorts, 0):
		return lacksPorts
	default:
		return fits
	}
}

// rejections counts cells by the filter that rejected them.
type rejections struct {
	counts [verdicts]int
	// noContainers is why the first cell that lacks containers does.
	noContainers string
}

func (r *rejections) add(cell *Cell, why verdict) {
	r.counts[why]++
	if why == lacksContainers && r.noContainers == "" {
		r.noContainers = cell.Name + ": " + cmp.Or(cell.Abilities.GetContainerProblem(), "its belay is too old")
	}
}

// explain holds no figure that moves with other apps' instances, since its text is stored.
func (r rejections) explain(request Request) string {
	if request.Unsupported != "" {
		return request.Unsupported
	}
	var parts []string
	say := func(why verdict, one, many, rest string) {
		switch n := r.counts[why]; {
		case n == 1:
			parts = append(parts, "1 cell "+one+" "+rest)
		case n > 1:
			parts = append(parts, fmt.Sprintf("%d cells %s %s", n, many, rest))
		}
	}
	say(lacksMemory, "has", "have", "less than "+model.FormatSize(request.Memory)+" of memory free")
	say(lacksDisk, "has", "have", "less than "+model.FormatSize(request.Disk)+" of disk free")
	say(lacksStack, "lacks", "lack", "the stack "+request.Stack)
	say(lacksTag, "lacks", "lack", tagPhrase(request.Tags))
	say(lacksContainers, "cannot", "cannot", "run containers ("+r.noContainers+")")
	say(lacksLimits, "cannot", "cannot", "enforce a memory limit, for want of a memory cgroup that belay may use")
	say(lacksPorts, "has", "have", "no free port")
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
