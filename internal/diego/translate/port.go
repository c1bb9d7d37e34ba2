package translate

import (
	"math"
	"slices"
	"strconv"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// Ports returns the container port that each port of the LRP's spec stands for, the main one first. An LRP
// with no ports still has a main one, which stands for 0.
func Ports(d *diego.DesiredLRP) []uint32 {
	if ports := portsOf(d); len(ports) > 0 {
		return ports
	}
	return []uint32{0}
}

// portList is the container ports that get a host port, the main one first.
type portList []uint32

// portsOf includes a port that only a check names: without a container, that needs a host port too.
func portsOf(d *diego.DesiredLRP) portList {
	var ports portList
	add := func(port uint32) {
		if port != 0 && !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	for _, port := range d.GetPorts() {
		add(port)
	}
	checks := d.GetCheckDefinition()
	for _, check := range slices.Concat(checks.GetChecks(), checks.GetReadinessChecks()) {
		add(check.Port())
	}
	return ports
}

// name is the spec's for one of the list's ports, which is empty for the main one.
func (p portList) name(port uint32) string {
	if slices.Index(p, port) <= 0 {
		return ""
	}
	return "p" + strconv.FormatUint(uint64(port), 10)
}

func (p portList) extraNames() []string {
	var names []string
	for _, port := range p[min(1, len(p)):] {
		names = append(names, p.name(port))
	}
	return names
}

// numbers are the ports as a container has them. One that no container could have is left to the cell.
func (p portList) numbers() []int32 {
	var numbers []int32
	for _, port := range p {
		if port > math.MaxUint16 {
			port = 0
		}
		numbers = append(numbers, int32(port))
	}
	return numbers
}

// listenVariable is the variable that a cell expands to the port on which to listen for one of the list's.
func (p portList) listenVariable(port uint32) string {
	if name := p.name(port); name != "" {
		return "${" + model.PortVariable(name) + "}"
	}
	return "${PORT}"
}
