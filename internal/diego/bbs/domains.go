package bbs

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/state"
)

func fresh(domain *diego.Domain, now time.Time) bool {
	return domain != nil && (domain.ExpiresAt == 0 || now.UnixNano() < domain.ExpiresAt)
}

func (h *handler) listDomains() *diego.DomainsResponse {
	response := &diego.DomainsResponse{}
	now := time.Now()
	for domain := range records.Domains.List(h.writer.Snapshot(), "") {
		if fresh(domain, now) {
			response.Domains = append(response.Domains, domain.Name)
		}
	}
	return response
}

func (h *handler) upsertDomain(ctx context.Context, r *diego.UpsertDomainRequest) error {
	if err := checkName("domain", r.Domain); err != nil {
		return err
	}
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		domain := &diego.Domain{Name: r.Domain}
		if r.Ttl > 0 {
			domain.ExpiresAt = tx.Now.Add(time.Duration(r.Ttl) * time.Second).UnixNano()
		}
		tx.Put(domain)
		h.guest.converge(tx, slices.Collect(records.Extras(tx.Snapshot, r.Domain))...)
		return nil
	})
}

func pruneDomains(tx *state.Tx) {
	for _, domain := range slices.Collect(records.Domains.List(tx.Snapshot, "")) {
		if !fresh(domain, tx.Now) {
			tx.Delete(domain)
		}
	}
}
