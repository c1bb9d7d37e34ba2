package auth

import (
	"bytes"
	"context"
	"crypto/sha256"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// Enrol stores the token with which a machine speaks for itself.
func Enrol(ctx context.Context, writer *state.Writer, name, id string, digest []byte) error {
	if err := model.ValidateMachineName(name); err != nil {
		return refusal.IfInvalid(err)
	}
	if !token.ValidID(id) || len(digest) != sha256.Size {
		return refusal.Invalid("that is not the ID and the digest of a token")
	}
	return writer.Do(ctx, func(tx *state.Tx) error {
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
			return refusal.Conflict("the token ID %s is taken", id)
		}
		return nil
	})
}

// CheckEnrolled catches a machine that was forgotten after its call was authenticated.
func CheckEnrolled(s *state.Snapshot, machine *model.Token) error {
	if s.Token(machine.Id) == nil {
		return refusal.Unauthenticated("the machine %s has been forgotten", machine.Machine)
	}
	return nil
}
