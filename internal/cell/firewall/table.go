package firewall

import (
	"errors"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
)

const (
	// netlinkTimeout bounds one exchange with the kernel, which leaves the rest of a batch unanswered after some
	// errors.
	netlinkTimeout = 10 * time.Second
	// bufferSize has room for one batch with half a million addresses.
	bufferSize = 16 << 20
	// keysPerMessage keeps a list of elements within the 64 KiB of a netlink attribute.
	keysPerMessage = 1000
	// checksPerFullCheck is how seldom the peers are read back. In a large cluster they are most of a check's cost.
	checksPerFullCheck = 10
)

// table is a cell's table in the kernel. Each change to it is one transaction.
type table struct {
	Config
	name string
	// conn lasts, since closing one after a deletion waits for the kernel to free what was deleted.
	conn   *nftables.Conn
	socket *netlink.Conn
	// current is what the kernel holds, if that is known. It is nil for no table.
	current *contents
	known   bool
	checks  int
}

func (t *table) handle() *nftables.Table {
	return &nftables.Table{Name: t.name, Family: nftables.TableFamilyINet}
}

func (t *table) set(name string) *nftables.Set {
	// The kernel wants an ID, but goes by the name. Left at zero, the library would take one without a lock.
	return &nftables.Set{Table: t.handle(), Name: name, ID: 1, KeyType: keyTypes[name]}
}

// exchange runs one exchange with the kernel. It drops the connection after an error, since responses may be left in
// it.
func (t *table) exchange(do func() error) (err error) {
	if t.conn == nil {
		t.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
			t.socket = socket
			return errors.Join(socket.SetWriteBuffer(bufferSize), socket.SetReadBuffer(bufferSize))
		}))
	}
	if err == nil {
		err = t.socket.SetDeadline(time.Now().Add(netlinkTimeout))
	}
	if err == nil {
		err = do()
	}
	if err != nil {
		t.disconnect()
	}
	return err
}

func (t *table) disconnect() {
	if t.conn != nil {
		_ = t.conn.CloseLasting()
		t.conn = nil
	}
}

// apply changes only the sets if it can, and otherwise makes the table anew.
func (t *table) apply(wanted *contents) (err error) {
	if t.known && t.current == nil && wanted == nil {
		return nil
	}
	updatable := t.known && t.current != nil && wanted != nil && t.current.subnet == wanted.subnet
	if updatable {
		err = t.exchange(func() error { return t.update(wanted) })
	}
	if !updatable || err != nil {
		err = t.exchange(func() error { return t.replace(wanted) })
		t.updateOwnerLink(wanted != nil || err != nil)
	}
	t.current = wanted
	t.known = err == nil
	return err
}

func (t *table) update(wanted *contents) error {
	for name, keys := range wanted.sets {
		had := t.current.sets[name]
		err := errors.Join(
			inMessages(t.conn.SetDeleteElements, t.set(name), had.without(keys)),
			inMessages(t.conn.SetAddElements, t.set(name), keys.without(had)),
		)
		if err != nil {
			return err
		}
	}
	return t.conn.Flush()
}

func (t *table) replace(wanted *contents) error {
	t.conn.AddTable(t.handle()) // Deleting one that is not there would fail the transaction.
	t.conn.DelTable(t.handle())
	if wanted != nil {
		if err := t.create(wanted); err != nil {
			return err
		}
	}
	return t.conn.Flush()
}

// dryRun makes the table and deletes it in one transaction, so that no packet ever meets it.
func (t *table) dryRun() error {
	return t.exchange(func() error {
		// A kernel with no nftables says so at once to this, but leaves most of a batch unanswered.
		if _, err := t.conn.ListTablesOfFamily(nftables.TableFamilyINet); err != nil {
			return err
		}
		if err := t.create(new(contents)); err != nil {
			return err
		}
		t.conn.DelTable(t.handle())
		return t.conn.Flush()
	})
}

func (t *table) create(wanted *contents) error {
	handle := t.conn.AddTable(t.handle())
	for name := range keyTypes {
		if err := t.conn.AddSet(t.set(name), nil); err != nil {
			return err
		}
		if err := inMessages(t.conn.SetAddElements, t.set(name), wanted.sets[name]); err != nil {
			return err
		}
	}
	for _, c := range chains(t.Config, wanted.subnet) {
		made := &nftables.Chain{Table: handle, Name: c.name, Hooknum: c.hook, Priority: c.priority}
		if c.hook != nil {
			made.Type = nftables.ChainTypeFilter
		}
		t.conn.AddChain(made)
		for _, r := range c.rules {
			t.conn.AddRule(&nftables.Rule{Table: handle, Chain: made, Exprs: r})
		}
	}
	return nil
}

func inMessages(change func(*nftables.Set, []nftables.SetElement) error, set *nftables.Set, all keys) error {
	for some := range slices.Chunk(all, keysPerMessage) {
		elements := make([]nftables.SetElement, len(some))
		for i, key := range some {
			elements[i].Key = []byte(key)
		}
		if err := change(set, elements); err != nil {
			return err
		}
	}
	return nil
}

var errChanged = errors.New("the table has been changed")

// forgetIfDamaged finds a table that was deleted, emptied, or replaced by a copy that was saved earlier.
func (t *table) forgetIfDamaged() bool {
	if !t.known || t.current == nil {
		return false
	}
	t.known = t.exchange(t.compare) == nil
	return !t.known
}

func (t *table) compare() error {
	for _, c := range chains(t.Config, t.current.subnet) {
		rules, err := t.conn.GetRules(t.handle(), &nftables.Chain{Name: c.name})
		if err != nil {
			return err
		}
		if len(rules) != len(c.rules) {
			return errChanged
		}
	}
	t.checks++
	for name, wanted := range t.current.sets {
		if name != portSet && t.checks%checksPerFullCheck != 0 {
			continue
		}
		elements, err := t.conn.GetSetElements(t.set(name))
		if err != nil {
			return err
		}
		found := make([]string, len(elements))
		for i, element := range elements {
			found[i] = string(element.Key)
		}
		if !slices.Equal(keysOf(found), wanted) {
			return errChanged
		}
	}
	return nil
}
