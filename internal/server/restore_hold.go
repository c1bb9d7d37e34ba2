package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/hold"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego/bbs"
	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/state"
)

// This file puts a restored store on hold, and looks for the signs that it is a recovery and not a drill.

const reviewHoldEvery = 500 * time.Millisecond

// withHold returns a backup's image with a hold that names its machines. The backup of a drill keeps the hold
// that it has, since the machines that joined the drill are not the cluster's.
func withHold(key *seal.Key, image state.Image) (state.Image, error) {
	timeline, hold := new(model.Timeline), new(model.RestoreHold)
	for _, row := range image.RowsOf(state.KindTimeline, state.KindToken, state.KindCell) {
		record, err := key.OpenRecord(row)
		if err != nil {
			return image, err
		}
		switch r := record.(type) {
		case *model.Timeline:
			timeline = r
		case *model.Token:
			if r.Machine != "" {
				hold.Machines = append(hold.Machines, r.Id)
			}
		case *model.Cell:
			hold.Cells = append(hold.Cells, r.Owner)
		}
	}
	timeline.Hold = cmp.Or(timeline.Hold, hold)
	value, err := proto.Marshal(timeline)
	row := state.Row{Key: state.Key{Kind: state.KindTimeline}, Value: value}
	others := slices.DeleteFunc(slices.Clone(image.Rows), func(other state.Row) bool { return other.Key == row.Key })
	image.Rows = slices.Concat(others, key.SealRows([]state.Row{row}))
	return image, err
}

// onHold reports whether an image is of a restored store that has yet to take its cluster's place.
func onHold(key *seal.Key, image state.Image) bool {
	return slices.ContainsFunc(image.RowsOf(state.KindTimeline), func(row state.Row) bool {
		record, err := key.OpenRecord(row)
		return err == nil && record.(*model.Timeline).Hold != nil
	})
}

// recoveryReason says what shows that a store on hold has taken its cluster's place, or is empty.
func recoveryReason(s *state.Snapshot, place string, externalCellCalled bool) string {
	cells := s.Hold().GetCells()
	switch {
	case externalCellCalled:
		return "one of Diego's cells has called"
	case len(cells) == 0 && s.LedFrom(place):
		return "this server runs where the cluster's did"
	case len(cells) > 0 && !slices.ContainsFunc(cells, func(token string) bool { return s.Token(token) != nil }):
		return "all of the cluster's cells have been forgotten"
	default:
		return ""
	}
}

// holdWatcher is the part of a leader that ends a hold.
type holdWatcher struct {
	writer *state.Writer
	guest  *bbs.Guest
	// place is this machine's name and the API's address.
	place string
}

func (s *server) newHoldWatcher(writer *state.Writer, guest *bbs.Guest) holdWatcher {
	name, _ := os.Hostname() // Without one, the address must do.
	return holdWatcher{writer, guest, name + " " + s.Addresses[0]}
}

// logHold logs a hold, and then its end.
func (h holdWatcher) logHold(ctx context.Context, log *slog.Logger) {
	if h.writer.Snapshot().Hold() != nil {
		log.Warn("on hold, in case this is a drill", "detail", hold.Notice)
		h.afterHold(ctx, func() { log.Info("the hold after the restore has ended; `belay events` says why") })
	}
}

// review ends a hold if there is a sign. With no hold it notes where this server runs, for the next restore.
func (h holdWatcher) review(ctx context.Context) error {
	s := h.writer.Snapshot()
	if s.Hold() != nil {
		if reason := recoveryReason(s, h.place, h.guest.AnyCellCalled()); reason != "" {
			return commands.EndHold(ctx, h.writer, reason)
		}
		return nil
	}
	if s.LedFrom(h.place) {
		return nil
	}
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		tx.NoteLeader(h.place)
		return nil
	})
}

func (h holdWatcher) keepReviewing(ctx context.Context) {
	for wait.For(ctx, reviewHoldEvery) {
		_ = h.review(ctx) // The writer has logged it, and the next round tries again.
	}
}

// endOnKnownMachine ends a hold before it passes on the first call of a machine that the backup knows.
func (h holdWatcher) endOnKnownMachine(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s := h.writer.Snapshot(); s.Hold() != nil {
			_, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			if token := auth.Authenticate(s, text); token != nil && slices.Contains(s.Hold().Machines, token.Id) {
				// Its next call tries again.
				_ = commands.EndHold(r.Context(), h.writer, fmt.Sprintf("the machine %s has called", token.Machine))
			}
		}
		next.ServeHTTP(w, r)
	})
}

// afterHold runs a part that reaches out of the server, once there is no hold.
func (h holdWatcher) afterHold(ctx context.Context, part func()) {
	for update := h.writer.Since(nil); update.Snapshot.Hold() != nil; update = h.writer.Since(nil) {
		select {
		case <-update.Outdated:
		case <-ctx.Done():
			return
		}
	}
	part()
}
