package control

import (
	"bytes"
	"context"
	"crypto/sha256"
	"regexp"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// Enrol stores the token with which a machine speaks for itself.
func (c *Controller) Enrol(ctx context.Context, name, id string, digest []byte) error {
	if err := model.ValidateMachineName(name); err != nil {
		return invalid(err)
	}
	if !token.ValidID(id) || len(digest) != sha256.Size {
		return refuse(Invalid, "that is not the ID and the digest of a token")
	}
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		switch known := tx.Token(id); {
		case known == nil:
			tx.Put(&model.Token{
				Id:        id,
				Digest:    digest,
				Access:    model.Access_ACCESS_MACHINE,
				Machine:   name,
				CreatedAt: timestamppb.New(tx.Now),
			})
			tx.Emit(&model.Event{Type: "machine.enrolled", Message: name})
		case known.Machine != name || !bytes.Equal(known.Digest, digest):
			return refuse(Conflict, "the token ID %s is taken", id)
		}
		return nil
	})
}

// checkEnrolled catches a machine that was forgotten after its call was let in.
func checkEnrolled(s *state.Snapshot, machine *model.Token) error {
	if s.Token(machine.Id) == nil {
		return refuse(Unknown, "the machine %s has been forgotten", machine.Machine)
	}
	return nil
}

var (
	processID   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`) })
	versionText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[!-~]{0,100}$`) })
)

func validateProcess(id, version string) error {
	if !processID().MatchString(id) || !versionText().MatchString(version) {
		return refuse(Invalid, "%s and %s are not a process's ID and its version",
			model.Quote(id), model.Quote(version))
	}
	return nil
}
