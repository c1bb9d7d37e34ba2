package lifecycle

import (
	"fmt"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/phrase"
)

// Reasons groups slots by what they wait for, so that a large app still takes a few lines.
type Reasons struct {
	order []string
	names map[string][]string
}

// Add notes a slot's reason, unless it is empty.
func (r *Reasons) Add(s *model.Slot, reason string) {
	if reason != "" {
		r.add(s.Name(), reason)
	}
}

func (r *Reasons) add(name, reason string) {
	if r.names == nil {
		r.names = map[string][]string{}
	}
	names := r.names[reason]
	if len(names) == 0 {
		r.order = append(r.order, reason)
	} else if names[len(names)-1] == name {
		return
	}
	r.names[reason] = append(names, name)
}

// Sentences has one for each reason.
func (r *Reasons) Sentences() []string {
	const most = 12
	var sentences []string
	for _, reason := range r.order[:min(len(r.order), most)] {
		sentences = append(sentences, some(r.names[reason])+": "+strings.TrimPrefix(reason, "is "))
	}
	if rest := len(r.order) - most; rest > 0 {
		sentences = append(sentences, fmt.Sprintf("and %d more reasons; `belay ps` lists every instance", rest))
	}
	return sentences
}

// some lists the first few names, and counts the rest.
func some(names []string) string { return phrase.List(names, 3) }
