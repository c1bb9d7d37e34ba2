package uploads

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/state"
)

// GracePeriod is how long an app keeps an upload that it does not need, which is the time that an apply has
// to follow one.
const GracePeriod = time.Hour

// validateOffer refuses what could be no app's source.
func validateOffer(app string, source *model.Source) error {
	if err := model.ValidateAppName(app); err != nil {
		return refusal.IfInvalid(err)
	}
	return refusal.IfInvalid(model.ValidateSource(source))
}

// knownUpload returns a source's upload if one of a token's apps has it, or else nil. A digest alone proves
// nothing, since plans and histories show it.
func knownUpload(s *state.Snapshot, token *model.Token, source *model.Source) *model.Upload {
	upload := s.Upload(source.Digest)
	for app := range upload.GetClaims() {
		if auth.Reaches(token, app) && upload.Size == source.Size {
			return upload
		}
	}
	return nil
}

// record stores the record of a blob that is whole and sound, for an app, unless the state has been loaded again since
// the term in which it was begun. It takes the place of any blob with the same digest, which may be damaged.
func (s *Store) record(ctx context.Context, term, app string, upload *model.Upload) error {
	return s.writer.Do(ctx, func(tx *state.Tx) error {
		if tx.Term() != term {
			return &state.UnavailableError{Cause: errReloaded}
		}
		upload := proto.CloneOf(upload)
		upload.CreatedAt = timestamppb.New(tx.Now)
		if old := tx.Upload(upload.Digest); old != nil {
			upload.CreatedAt, upload.Claims = old.CreatedAt, old.Claims
		}
		tx.Put(withClaim(upload, app))
		return nil
	})
}

var errReloaded = errors.New("it was loaded again during the upload")

func withClaim(upload *model.Upload, app string) *model.Upload {
	upload = proto.CloneOf(upload)
	if upload.Claims == nil {
		upload.Claims = map[string]*model.Claim{}
	}
	upload.Claims[app] = new(model.Claim)
	return upload
}

// expireClaims starts the grace of each claim that has fallen idle, and drops those whose grace is over.
func expireClaims(upload *model.Upload, neededBy []string, now time.Time) *model.Upload {
	claims := map[string]*model.Claim{}
	for app, claim := range upload.Claims {
		if claim.GetIdleSince() == nil {
			claims[app] = &model.Claim{IdleSince: timestamppb.New(now)}
		} else if now.Sub(claim.IdleSince.AsTime()) < GracePeriod {
			claims[app] = claim
		}
	}
	for _, app := range neededBy {
		claims[app] = new(model.Claim)
	}
	upload = proto.CloneOf(upload)
	upload.Claims = claims
	return upload
}

// Assigned returns an upload to the machine of a cell that has an instance or a run with it.
func Assigned(s *state.Snapshot, token *model.Token, digest string) (*model.Upload, error) {
	if err := auth.CheckToken(s, token, time.Time{}); err != nil { // A machine's does not expire.
		return nil, err
	}
	if upload := s.Upload(digest); upload != nil && hasSource(s, token.Machine, digest) {
		return upload, nil
	}
	return nil, refusal.NotFound("nothing that is assigned to %s has that source", token.Machine)
}

func hasSource(s *state.Snapshot, cell, digest string) bool {
	for slot := range s.SlotsOn(cell) {
		for _, instance := range slot.Instances() {
			if instance.Assigned() && instance.Cell == cell &&
				s.Revision(slot.App, instance.Revision).GetSpec().GetSource().GetDigest() == digest {
				return true
			}
		}
	}
	for run := range s.RunsOn(cell) {
		if run.Spec.GetSource().GetDigest() == digest {
			return true
		}
	}
	return false
}
