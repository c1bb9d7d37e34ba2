package state

import (
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// The names of the two kinds of AcmeItem begin with these.
const (
	CertificatePrefix = "host/"
	AcmeFilePrefix    = "file/"
)

// Certificate finds a host's.
func (s *Snapshot) Certificate(host string) *model.Certificate {
	return get[*model.AcmeItem](s, KindAcmeItem, CertificatePrefix+host).GetCertificate()
}

// Certificates lists those of all hosts.
func (s *Snapshot) Certificates() iter.Seq[*model.Certificate] {
	return func(yield func(*model.Certificate) bool) {
		for item := range list[*model.AcmeItem](s, KindAcmeItem, CertificatePrefix) {
			if !yield(item.Certificate) {
				return
			}
		}
	}
}

// AcmeFile finds a file of an account with a CA.
func (s *Snapshot) AcmeFile(path string) *model.AcmeItem {
	return get[*model.AcmeItem](s, KindAcmeItem, AcmeFilePrefix+path)
}

// AcmeFiles lists those whose paths have a prefix.
func (s *Snapshot) AcmeFiles(prefix string) iter.Seq[*model.AcmeItem] {
	return list[*model.AcmeItem](s, KindAcmeItem, AcmeFilePrefix+prefix)
}

// HostOwners lists the apps that have a route with a host, whatever its path.
func (s *Snapshot) HostOwners(host string) []string {
	names := slices.Collect(under(s.index.routeOwners, host+"\x00"))
	names = slices.AppendSeq(names, under(s.index.routeOwners, host+"/"))
	slices.Sort(names)
	return slices.Compact(names)
}
