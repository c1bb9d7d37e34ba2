package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego/bbs"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/state"
)

// This file puts a restored store on hold, and looks for the signs that it is a recovery and not a drill.

const reviewHoldEvery = 500 * time.Millisecond

// withHold returns a backup's image with a hold that names its machines. The backup of a drill keeps the hold
// that it has, since the machines that joined the drill are not the cluster's.
func withHold(key *seal.Key, image state.Image) (state.Image, error) {
	timeline, hold := new(model.Timeline), new(model.RestoreHold)
	for _, row := range image.Rows {
		var err error
		switch row.Kind {
		case state.KindTimeline:
			err = openRecord(key, row, timeline)
		case state.KindToken:
			token := new(model.Token)
			err = openRecord(key, row, token)
			if token.Machine != "" {
				hold.Machines = append(hold.Machines, token.Id)
			}
		case state.KindCell:
			cell := new(model.Cell)
			err = openRecord(key, row, cell)
			hold.Cells = append(hold.Cells, cell.Owner)
		default:
		}
		if err != nil {
			return image, err
		}
	}
	if timeline.Hold == nil {
		timeline.Hold = hold
	}
	value, err := proto.Marshal(timeline)
	others := slices.DeleteFunc(slices.Clone(image.Rows), func(row state.Row) bool {
		return row.Kind == state.KindTimeline
	})
	image.Rows = slices.Concat(others, key.SealRows([]state.Row{{
		Key:   state.Key{Kind: state.KindTimeline},
		Value: value,
	}}))
	return image, err
}

// onHold reports whether an image is of a restored store that has yet to take its cluster's place.
func onHold(key *seal.Key, image state.Image) bool {
	timeline := new(model.Timeline)
	i := slices.IndexFunc(image.Rows, func(row state.Row) bool { return row.Kind == state.KindTimeline })
	return i >= 0 && openRecord(key, image.Rows[i], timeline) == nil && timeline.Hold != nil
}

func openRecord(key *seal.Key, row state.Row, record proto.Message) error {
	value, err := key.OpenRow(row)
	if err != nil {
		return err
	}
	return proto.Unmarshal(value, record)
}

// recoverySign says what shows that a store on hold has taken its cluster's place, or is empty.
func recoverySign(s *state.Snapshot, place string, externalCellCalled bool) string {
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

// holder is the part of a leader that ends a hold.
type holder struct {
	writer     *state.Writer
	controller *control.Controller
	guest      *bbs.Guest
	// place is this machine's name and the API's address.
	place string
}

func (s *server) newHolder(writer *state.Writer, controller *control.Controller, guest *bbs.Guest) holder {
	name, _ := os.Hostname() // Without one, the address must do.
	return holder{writer, controller, guest, name + " " + s.Addresses[0]}
}

// announce logs a hold, and then its end.
func (h holder) announce(ctx context.Context, log *slog.Logger) {
	if h.writer.Snapshot().Hold() != nil {
		log.Warn("on hold, in case this is a drill", "detail", control.HoldNotice)
		h.afterHold(ctx, func() { log.Info("the hold after the restore has ended; `belay events` says why") })
	}
}

// review ends a hold if there is a sign. With no hold it notes where this server runs, for the next restore.
func (h holder) review(ctx context.Context) error {
	s := h.writer.Snapshot()
	if s.Hold() != nil {
		if sign := recoverySign(s, h.place, h.guest.AnyCellCalled()); sign != "" {
			return h.controller.EndHold(ctx, sign)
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

func (h holder) keepReviewing(ctx context.Context) {
	for ticks := time.Tick(reviewHoldEvery); ; {
		select {
		case <-ticks:
			_ = h.review(ctx) // The writer has logged it, and the next tick tries again.
		case <-ctx.Done():
			return
		}
	}
}

// hearing ends a hold before it passes on the first call of a machine that the backup knows.
func (h holder) hearing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s := h.writer.Snapshot(); s.Hold() != nil {
			_, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			if token := auth.Authenticate(s, text); token != nil && slices.Contains(s.Hold().Machines, token.Id) {
				// Its next call tries again.
				_ = h.controller.EndHold(r.Context(), fmt.Sprintf("the machine %s has called", token.Machine))
			}
		}
		next.ServeHTTP(w, r)
	})
}

// afterHold runs a part that reaches out of the server, once there is no hold.
func (h holder) afterHold(ctx context.Context, part func()) {
	for update := h.writer.Since(nil); update.Snapshot.Hold() != nil; update = h.writer.Since(nil) {
		select {
		case <-update.Outdated:
		case <-ctx.Done():
			return
		}
	}
	part()
}
