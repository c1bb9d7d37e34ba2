package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// UploadGrace is how long an app keeps an upload that it does not need, which is the time that an apply has
// to follow one.
const UploadGrace = time.Hour

// checkSource refuses a manifest whose source was not uploaded for its app. It says nothing of other apps'.
func checkSource(s *state.Snapshot, m *model.Manifest) error {
	source := m.Spec.Source
	if source == nil {
		return nil
	}
	if upload := s.Upload(source.Digest); upload.GetClaims()[m.Name] == nil || upload.Size != source.Size {
		return refuse(Conflict, "the source of %s has not been uploaded for it, or has lain unused too long; "+
			"`belay apply` uploads it", m.Name)
	}
	return nil
}

// CheckOffer refuses what could be no app's source.
func CheckOffer(app string, source *model.Source) error {
	if err := model.ValidateAppName(app); err != nil {
		return invalid(err)
	}
	return invalid(model.ValidateSource(source))
}

// KnownUpload returns a source's upload if one of a token's apps has it, or else nil. A digest alone proves
// nothing, since plans and histories show it.
func KnownUpload(s *state.Snapshot, token *model.Token, source *model.Source) *model.Upload {
	upload := s.Upload(source.Digest)
	for app := range upload.GetClaims() {
		if Reaches(token, app) && upload.Size == source.Size {
			return upload
		}
	}
	return nil
}

// ClaimUpload lets an app name a known upload for at least the grace. It reports false if there is none.
func (c *Controller) ClaimUpload(
	ctx context.Context, token *model.Token, app string, source *model.Source,
) (bool, error) {
	return Ask(ctx, c, func(tx *state.Tx) (bool, error) {
		upload := KnownUpload(tx.Snapshot, token, source)
		if upload != nil {
			tx.Put(claimed(upload, app))
		}
		return upload != nil, nil
	})
}

// AddUpload records a blob that is whole and sound, for an app, unless the state has been loaded again since
// the term in which it was begun. It takes the place of any blob with the same digest, which may be damaged.
func (c *Controller) AddUpload(ctx context.Context, term, app string, upload *model.Upload) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		if tx.Term() != term {
			return &state.UnavailableError{Cause: errReloaded}
		}
		upload := proto.CloneOf(upload)
		upload.CreatedAt = timestamppb.New(tx.Now)
		if old := tx.Upload(upload.Digest); old != nil {
			upload.CreatedAt, upload.Claims = old.CreatedAt, old.Claims
		}
		tx.Put(claimed(upload, app))
		return nil
	})
}

var errReloaded = errors.New("it was loaded again during the upload")

func claimed(upload *model.Upload, app string) *model.Upload {
	upload = proto.CloneOf(upload)
	if upload.Claims == nil {
		upload.Claims = map[string]*model.Claim{}
	}
	upload.Claims[app] = new(model.Claim)
	return upload
}

// Kept is what a collection has left.
type Kept struct {
	// Head is where the store was. Only its writer knows that no other blob has a record.
	Head  state.Head
	Blobs map[string]bool
}

// CollectUploads removes the records of uploads that no app has needed for the grace. It is a command as
// an apply is, so an apply finds either a record that stays or none.
func (c *Controller) CollectUploads(ctx context.Context) (Kept, error) {
	return Ask(ctx, c, func(tx *state.Tx) (Kept, error) {
		needs := map[string]set{}
		for app, source := range tx.Sources() {
			if needs[source.Digest] == nil {
				needs[source.Digest] = set{}
			}
			needs[source.Digest][app] = true
		}
		kept := Kept{Head: tx.Head, Blobs: map[string]bool{}}
		for _, upload := range slices.Collect(tx.Uploads()) {
			upload = aged(upload, needs[upload.Digest], tx.Now)
			if len(upload.Claims) == 0 {
				tx.Delete(upload)
				continue
			}
			tx.Put(upload)
			kept.Blobs[upload.Blob] = true
		}
		return kept, nil
	})
}

// aged starts the grace of each claim that has fallen idle, and drops those whose grace is over.
func aged(upload *model.Upload, needers set, now time.Time) *model.Upload {
	claims := map[string]*model.Claim{}
	for app, claim := range upload.Claims {
		if claim.GetIdleSince() == nil {
			claims[app] = &model.Claim{IdleSince: timestamppb.New(now)}
		} else if now.Sub(claim.IdleSince.AsTime()) < UploadGrace {
			claims[app] = claim
		}
	}
	for app := range needers {
		claims[app] = new(model.Claim)
	}
	upload = proto.CloneOf(upload)
	upload.Claims = claims
	return upload
}

// AssignedUpload returns an upload to the machine of a cell that has an instance or a run with it.
func AssignedUpload(s *state.Snapshot, token *model.Token, digest string) (*model.Upload, error) {
	if err := CheckToken(s, token, time.Time{}); err != nil { // A machine's does not expire.
		return nil, err
	}
	if upload := s.Upload(digest); upload != nil && hasSource(s, token.Machine, digest) {
		return upload, nil
	}
	return nil, refuse(NotFound, "nothing that is assigned to %s has that source", token.Machine)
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
