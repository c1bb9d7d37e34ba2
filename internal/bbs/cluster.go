package bbs

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/bbs/diego"
	"github.com/belay-run/belay/internal/state"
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
				MemoryMb: megabytes(cell.Memory), DiskMb: megabytes(cell.Disk), Containers: cell.LastPort - cell.FirstPort + 1,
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

func fresh(domain *diego.Domain, now time.Time) bool {
	return domain != nil && (domain.ExpiresAt == 0 || now.UnixNano() < domain.ExpiresAt)
}

func (h *handler) listDomains() *diego.DomainsResponse {
	response, now := &diego.DomainsResponse{}, time.Now()
	for domain := range h.writer.Snapshot().GuestDomains() {
		if fresh(domain, now) {
			response.Domains = append(response.Domains, domain.Name)
		}
	}
	return response
}

func (h *handler) upsertDomain(ctx context.Context, r *diego.UpsertDomainRequest) (*diego.UpsertDomainResponse, error) {
	if err := checkName("domain", r.Domain); err != nil {
		return nil, err
	}
	return &diego.UpsertDomainResponse{}, h.control.Do(ctx, func(tx *state.Tx) error {
		domain := &diego.Domain{Name: r.Domain}
		if r.Ttl > 0 {
			domain.ExpiresAt = tx.Now.Add(time.Duration(r.Ttl) * time.Second).UnixNano()
		}
		tx.Put(domain)
		h.guest.converge(tx, slices.Collect(tx.GuestExtras(r.Domain))...)
		return nil
	})
}

func pruneDomains(tx *state.Tx) {
	for _, domain := range slices.Collect(tx.GuestDomains()) {
		if !fresh(domain, tx.Now) {
			tx.Delete(domain)
		}
	}
}
