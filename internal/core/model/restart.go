package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
)

// LiveFiles gives the digest of each file that a hook applies.
func (s *Spec) LiveFiles() map[string]string {
	digests := map[string]string{}
	for path, file := range s.GetFiles() {
		if file.GetOnChange() != "" {
			sum := sha256.Sum256([]byte(file.Content))
			digests[path] = hex.EncodeToString(sum[:12])
		}
	}
	return digests
}

// NeedsRestart reports whether a member must restart to go from one spec to the other.
func NeedsRestart(from, to *Spec) bool {
	for path := range from.GetFiles() {
		if _, stays := to.GetFiles()[path]; !stays {
			return true // Even for a live one, which then names no hook that could tell the member.
		}
	}
	return from != to && (!proto.Equal(bootPart(from), bootPart(to)) ||
		!slices.Equal(from.References(), to.References()))
}

// bootPart leaves out of a spec what a running member can be given, and what only the server reads.
func bootPart(s *Spec) *Spec {
	s = proto.CloneOf(s)
	maps.DeleteFunc(s.Files, func(_ string, file *File) bool { return file.GetOnChange() != "" })
	s.DrainTimeout, s.OnCrash = nil, nil
	s.Release, s.ReleaseTimeout, s.Jobs = nil, nil, nil
	all := cmp.Or(s.Stateful, new(Stateful))
	s.Stateful = &Stateful{
		Volume: all.Volume, Companion: all.Companion,
		ExposeMembers: all.ExposeMembers, MemberPrefix: all.MemberPrefix, HeadlessDomain: all.HeadlessDomain,
	}
	return s
}
