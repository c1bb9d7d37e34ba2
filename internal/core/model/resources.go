package model

// Resources is what an instance or a task reserves on its cell and is limited to. It is also what a cell offers, and
// what is reserved there. It is a view: the stored messages keep a field for each resource.
type Resources struct {
	// Memory and Disk are in bytes.
	Memory int64
	Disk   int64
	Limits
}

// Limits are what a cell enforces on one instance or task. Zero means no limit.
//
// A cell hands them to its keepers, and keeps them on disk, under these JSON keys.
type Limits struct {
	MemoryLimit int64 `json:"memory_limit,omitzero"`
}

// Limited reports whether there is any limit to enforce.
func (l Limits) Limited() bool { return l != Limits{} }

// Resources is what each instance or task of the spec asks for.
func (s *Spec) Resources() Resources {
	return Resources{Memory: s.GetMemory(), Disk: s.GetDisk(), Limits: Limits{MemoryLimit: s.GetMemoryLimit()}}
}

// Reserved is what the instance holds on its cell.
func (i *Instance) Reserved() Resources { return Resources{Memory: i.GetMemory(), Disk: i.GetDisk()} }

// Reserve records what the instance holds on its cell.
func (i *Instance) Reserve(r Resources) {
	i.Memory = r.Memory
	i.Disk = r.Disk
}

// Capacity is what the cell offers.
func (c *Cell) Capacity() Resources { return Resources{Memory: c.GetMemory(), Disk: c.GetDisk()} }

// Plus adds n times the other's reservations. With a negative n it takes them away. Limits do not add up, so the
// result has none.
func (r Resources) Plus(n int, other Resources) Resources {
	return Resources{
		Memory: r.Memory + int64(n)*other.Memory,
		Disk:   r.Disk + int64(n)*other.Disk,
	}
}

// Minus is what is left once the other's reservations are taken away.
func (r Resources) Minus(other Resources) Resources { return r.Plus(-1, other) }
