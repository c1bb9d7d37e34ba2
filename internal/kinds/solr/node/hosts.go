package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/solr"
)

// Java resolves names either through the system or from one file, and the members' names are only in a file. So
// that file gets the machine's own entries too, and the addresses of the outside hosts that the node is known to need.

const hostsFile = tmpFolder + "/hosts"

// outsideHosts lists the names outside the cloud that the node must be able to look up.
func outsideHosts() []string {
	hosts := strings.Split(os.Getenv(solr.ResolveVariable), ",")
	for _, server := range existingServers() {
		name, _, _ := net.SplitHostPort(server)
		hosts = append(hosts, name)
	}
	return slices.DeleteFunc(hosts, func(name string) bool {
		_, err := netip.ParseAddr(name)
		return name == "" || err == nil
	})
}

// resolver keeps a node's hosts file.
type resolver struct {
	// from is the folder of belay's own file, and self the member's IP.
	from, to, self string
	outside        []string
	written        string

	mu        sync.Mutex
	addresses map[string][]string
}

// lookUp keeps a host's last addresses for as long as it cannot get new ones.
func (r *resolver) lookUp(ctx context.Context) {
	for _, name := range r.outside {
		limited, cancel := context.WithTimeout(ctx, 10*time.Second)
		addresses, err := net.DefaultResolver.LookupHost(limited, name)
		cancel()
		if err != nil {
			fmt.Fprintf(os.Stderr, "Cannot look up %s: %v\n", name, err)
			continue
		}
		r.mu.Lock()
		r.addresses[name] = addresses
		r.mu.Unlock()
	}
}

func (r *resolver) write() error {
	members, err := os.ReadFile(filepath.Join(r.from, model.HostsFile))
	if err != nil {
		return err
	}
	var text strings.Builder
	text.Write(members)
	r.mu.Lock()
	for _, name := range r.outside {
		for _, address := range r.addresses[name] {
			fmt.Fprintln(&text, address, name)
		}
	}
	r.mu.Unlock()
	machine, _ := os.ReadFile("/etc/hosts") // A machine need not have one.
	fmt.Fprintf(&text, "%s\n", machine)
	if name, err := os.Hostname(); err == nil {
		fmt.Fprintln(&text, r.self, name)
	}
	if text.String() == r.written {
		return nil
	}
	err = replaceFile(r.to, text.String())
	if err == nil {
		r.written = text.String()
	}
	return err
}

// run runs until ctx ends. A slow name server does not hold up the members' names.
func (r *resolver) run(ctx context.Context) {
	var lookUps sync.WaitGroup
	lookUps.Go(func() { repeat(ctx, 10*time.Second, func() { r.lookUp(ctx) }) })
	failing := false
	repeat(ctx, 250*time.Millisecond, func() {
		err := r.write()
		if err != nil && !failing {
			fmt.Fprintln(os.Stderr, "Cannot update the names that Solr resolves:", err)
		}
		failing = err != nil
	})
	lookUps.Wait()
}
