package container

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/belay-run/belay/internal/platform/wait"
)

// firewalld has an nftables table of its own, in which no iptables rule counts, and there it rejects whatever the
// machine would forward from an address that is in none of its zones. It does let published ports through.

const (
	firewalldName = "org.fedoraproject.FirewallD1"
	firewalldPath = "/org/fedoraproject/FirewallD1"

	firewalldTimeout = 20 * time.Second
	// busRetry is how often a machine with no system bus is tried again.
	busRetry = 30 * time.Second
)

// trustSubnet puts the containers in firewalld's zone "trusted" until its next reload, unless the operator has
// given them a zone. It does nothing on a machine where firewalld does not run.
func trustSubnet(ctx context.Context, subnet netip.Prefix) error {
	ctx, cancel := context.WithTimeout(ctx, firewalldTimeout)
	defer cancel()
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return nil // firewalld cannot run without the bus.
	}
	defer bus.Close()
	// Calling a firewalld that is installed but stopped would start it.
	var runs bool
	err = bus.BusObject().CallWithContext(ctx, "org.freedesktop.DBus.NameHasOwner", 0, firewalldName).Store(&runs)
	if err != nil || !runs {
		return err
	}
	call := func(method string, args ...any) (zone string, err error) {
		err = bus.Object(firewalldName, firewalldPath).CallWithContext(ctx, firewalldName+".zone."+method,
			dbus.FlagNoAutoStart, args...).Store(&zone)
		return zone, err
	}
	_, refusal := call("addSource", "trusted", subnet.String())
	// It also refuses a source that has a zone already.
	if zone, err := call("getZoneOfSource", subnet.String()); zone == "" {
		return fmt.Errorf("firewalld does not add %s to its zone trusted: %w", subnet, errors.Join(refusal, err))
	}
	return nil
}

// FollowFirewalld lets the containers through again whenever firewalld starts or reloads, until ctx ends.
func (r *Runtime) FollowFirewalld(ctx context.Context, log *slog.Logger) {
	for {
		err := onFirewalldReset(ctx, func() {
			if err := r.rejoinFirewalld(ctx); err != nil && ctx.Err() == nil {
				log.Error("containers may not reach other machines", "error", err)
			}
		})
		log.Debug("this cell does not hear of firewalld's reloads", "error", err)
		if !wait.For(ctx, busRetry) {
			return
		}
	}
}

func (r *Runtime) rejoinFirewalld(ctx context.Context) error {
	if ids, err := r.Published(); len(ids) == 0 {
		return err
	}
	if err := trustSubnet(ctx, r.Subnet); err != nil {
		return err
	}
	// With its iptables backend, firewalld has also removed the cell's own rules.
	r.firewall.stale.Store(true)
	_, err := r.RestoreFirewall(ctx)
	return err
}

// onFirewalldReset calls do once it listens, and whenever firewalld may have lost what it was told.
func onFirewalldReset(ctx context.Context, do func()) error {
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer bus.Close()
	signals := make(chan *dbus.Signal, 16)
	bus.Signal(signals)
	err = errors.Join(
		bus.AddMatchSignal(dbus.WithMatchSender(firewalldName), dbus.WithMatchMember("Reloaded")),
		bus.AddMatchSignal(dbus.WithMatchSender("org.freedesktop.DBus"), dbus.WithMatchMember("NameOwnerChanged"),
			dbus.WithMatchArg(0, firewalldName)),
	)
	if err != nil {
		return err
	}
	do()
	for range signals {
		do()
	}
	return errors.New("the system bus has closed the connection")
}
