package server

import (
	"slices"

	"github.com/belay-run/belay/internal/platform/vitals"
)

// serverAddresses lists, for the cells' firewalls, this machine's addresses and those of the other servers.
func (s *server) serverAddresses() func() []string {
	own := vitals.Addresses()
	return func() []string {
		if others := s.others.Load(); others != nil {
			return slices.Concat(own, *others)
		}
		return own
	}
}
