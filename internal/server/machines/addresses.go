package machines

import (
	"context"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/state"
)

// maxAddresses bounds what one machine adds to every cell's firewall.
const maxAddresses = 64

// StoreAddresses records the addresses from which a machine may call instances: its cell's, and the given ones
// in order of importance. It returns the commit that last changed them. They stay until the machine is forgotten.
func StoreAddresses(ctx context.Context, writer *state.Writer, machine *model.Token, given []string) (uint64, error) {
	s := writer.Snapshot()
	if cell := s.Cell(machine.Machine); cell.GetOwner() == machine.Id {
		given = slices.Concat([]string{cell.Ip}, given)
	}
	addresses := usableAddresses(given)
	if stored := s.Token(machine.Id); slices.Equal(stored.GetAddresses(), addresses) {
		return stored.GetAddressedAt(), nil
	}
	return state.Ask(ctx, writer, func(tx *state.Tx) (uint64, error) {
		if err := auth.CheckEnrolled(tx.Snapshot, machine); err != nil {
			return 0, err
		}
		token := proto.CloneOf(tx.Token(machine.Id))
		if !slices.Equal(token.Addresses, addresses) {
			token.Addresses, token.AddressedAt = addresses, tx.Seq()
			tx.Put(token)
		}
		return token.AddressedAt, nil
	})
}

// usableAddresses keeps, sorted, the first of those from which a packet can reach another machine.
func usableAddresses(texts []string) (addresses []string) {
	for _, text := range texts {
		ip, err := netip.ParseAddr(text)
		if err != nil || ip.IsLoopback() || ip.IsUnspecified() || ip.IsMulticast() {
			continue
		}
		text = ip.Unmap().WithZone("").String()
		if len(addresses) < maxAddresses && !slices.Contains(addresses, text) {
			addresses = append(addresses, text)
		}
	}
	slices.Sort(addresses)
	return addresses
}
