package bbs

import (
	"math"

	"github.com/belay-run/belay/internal/diego"
)

func ping() *diego.PingResponse { return &diego.PingResponse{Available: true} }

// listCells gives no rep address, since belay's cells do not listen.
func (h *handler) listCells() *diego.CellsResponse {
	megabytes := func(bytes int64) int32 { return int32(min(bytes>>20, math.MaxInt32)) }
	response := &diego.CellsResponse{}
	for cell := range h.writer.Snapshot().Cells() {
		if cell.Lost {
			continue
		}
		presence := &diego.CellPresence{
			CellId: cell.Name, Zone: cell.Zone, OptionalPlacementTags: cell.Tags,
			Capacity: &diego.CellCapacity{
				MemoryMb:   megabytes(cell.Memory),
				DiskMb:     megabytes(cell.Disk),
				Containers: cell.LastPort - cell.FirstPort + 1,
			},
		}
		if len(cell.Stacks) > 0 {
			presence.RootfsProviders = []*diego.Provider{{Name: "preloaded", Properties: cell.Stacks}}
		}
		if cell.Abilities.GetContainers() {
			presence.RootfsProviders = append(presence.RootfsProviders, &diego.Provider{Name: "docker"})
		}
		response.Cells = append(response.Cells, presence)
	}
	return response
}
