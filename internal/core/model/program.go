package model

// Variables that only a program's templates have. Without a container, both addresses are the cell's.
const (
	OuterIP = "BELAY_OUTER_IP"
	InnerIP = "BELAY_INNER_IP"
)

// OuterPort is the variable of the cell's port that leads to one of a program's, which is the main one if it has no
// name.
func OuterPort(name string) string {
	if name == "" {
		return "BELAY_OUTER_PORT"
	}
	return "BELAY_OUTER_" + PortVariable(name)
}
