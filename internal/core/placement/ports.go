package placement

import (
	"hash/fnv"
	"iter"
)

// Ports picks count ports from first to last that are not in use. It returns fewer if there are no more.
func Ports(first, last int32, used func(port int32) bool, count int, id string) []int32 {
	var ports []int32
	for port := range PortOrder(first, last, id) {
		if len(ports) >= count {
			break
		}
		if !used(port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// PortOrder yields each port from first to last once, in the order in which to try them.
//
// It starts at a point that follows from an ID. So a port is seldom used again soon, cells that share a machine
// seldom pick the same one, and an instance whose port was taken gets another.
func PortOrder(first, last int32, id string) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(id)) // It cannot fail.
		size := last - first + 1
		start := int32(hash.Sum32() % uint32(size))
		for step := range size {
			if !yield(first + (start+step)%size) {
				return
			}
		}
	}
}
