package state

import (
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// The names of the two kinds of AcmeItem begin with these.
const (
	CertificatePrefix = "host/"
	AcmeFilePrefix    = "file/"
)

// Certificate finds a host's certificate.
func (s *Snapshot) Certificate(host string) *model.Certificate {
	return acmeItems.Get(s, CertificatePrefix+host).GetCertificate()
}

// Certificates lists the certificates of all hosts.
func (s *Snapshot) Certificates() iter.Seq[*model.Certificate] {
	return func(yield func(*model.Certificate) bool) {
		for item := range acmeItems.List(s, CertificatePrefix) {
			if !yield(item.Certificate) {
				return
			}
		}
	}
}

// AcmeFile finds a file of an account with a CA.
func (s *Snapshot) AcmeFile(path string) *model.AcmeItem {
	return acmeItems.Get(s, AcmeFilePrefix+path)
}

// AcmeFiles lists the files whose paths have a prefix.
func (s *Snapshot) AcmeFiles(prefix string) iter.Seq[*model.AcmeItem] {
	return acmeItems.List(s, AcmeFilePrefix+prefix)
}

// HostOwners lists the apps that have a route with a host, whatever its path.
func (s *Snapshot) HostOwners(host string) []string {
	names := slices.Collect(sorted.Under(&s.index.routeOwners, host+"\x00"))
	names = slices.AppendSeq(names, sorted.Under(&s.index.routeOwners, host+"/"))
	slices.Sort(names)
	return slices.Compact(names)
}
