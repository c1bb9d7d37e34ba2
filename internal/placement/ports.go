package placement

import "hash/fnv"

// Ports picks count ports from first to last that are not in use, and adds them to used. It returns fewer
// if there are no more.
//
// The search starts at a point that follows from the instance's ID. So a port is seldom used again soon,
// cells that share a machine seldom pick the same one, and an instance whose port was taken gets another.
func Ports(first, last int32, used map[int32]bool, count int, id string) []int32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(id)) // It cannot fail.
	size := last - first + 1
	start := int32(hash.Sum32() % uint32(size))

	var ports []int32
	for step := int32(0); step < size && len(ports) < count; step++ {
		if port := first + (start+step)%size; !used[port] {
			used[port] = true
			ports = append(ports, port)
		}
	}
	return ports
}
