package control

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// noteLastSpec has the volumes of a stateful app remember which image wrote them, and where. Its revisions go with
// the app, and the next app of its name gets the volumes.
func noteLastSpec(tx *state.Tx, app *model.App) {
	if !app.Stateful {
		return
	}
	for _, volume := range slices.Collect(tx.VolumesOf(app.Name)) {
		ran := tx.Slot(app.Name, volume.Index).GetMember().GetRevision()
		spec := tx.Revision(app.Name, cmp.Or(app.GoodRevision, ran)).GetSpec()
		if spec == nil || spec.Image == nil && volume.LastSpec == nil {
			continue
		}
		volume = proto.CloneOf(volume)
		volume.LastSpec = nil
		if image := spec.Image; image != nil {
			volume.LastSpec = &model.Spec{
				Image: &model.Image{
					Name:       image.Name,
					Digest:     image.Digest,
					PullSecret: image.PullSecret,
					Scratch:    image.Scratch,
				},
				Stateful: &model.Stateful{Volume: spec.Stateful.GetVolume()},
			}
		}
		tx.Put(volume)
	}
}
