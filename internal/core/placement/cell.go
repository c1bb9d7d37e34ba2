package placement

import "github.com/belay-run/belay/internal/core/model"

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
