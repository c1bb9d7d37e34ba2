package placement

// score is what speaks against a cell, the most important first. So an app is spread over zones, then over cells,
// and then the emptier cell wins, or the one with fewer instances starting.
type score struct {
	inZone, onCell int
	fullness       float64
}

const (
	// An instance that reserves no memory still counts, as this share of a cell.
	instanceWeight = 1.0 / 256
	startingWeight = instanceWeight / 4
)

// score rates a cell for the app that selectApp has picked.
func (a *auction) score(i int, memory int64) score {
	cell := &a.cells[i]
	return score{
		inZone: a.inZone[a.zoneOf[i]],
		onCell: a.onCell[i],
		fullness: float64(cell.Capacity.Memory-cell.Free.Memory+memory)/float64(max(cell.Capacity.Memory, 1)) +
			instanceWeight*float64(cell.Instances) + startingWeight*float64(cell.Starting),
	}
}

func (s score) beats(other score) bool {
	const rounding = 1e-9
	switch {
	case s.inZone != other.inZone:
		return s.inZone < other.inZone
	case s.onCell != other.onCell:
		return s.onCell < other.onCell
	default:
		return s.fullness < other.fullness-rounding
	}
}
