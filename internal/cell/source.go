package cell

import (
	"context"
	"errors"
	"log/slog"

	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/process"
)

// sources are the uploaded archives that a cell has.
type sources struct{}

// openSources takes up what is in the cell's folder.
func openSources(folder, *client.Client, *slog.Logger) (*sources, error) { return new(sources), nil }

// tidy removes unused archives until ctx ends.
func (s *sources) tidy(context.Context) {}

// fetch returns once the cell has an archive, which it keeps at least until done is called.
func (s *sources) fetch(context.Context, *model.Source) (done func(), _ error) {
	return nil, errors.New("this version of belay has no uploads")
}

// unpack puts a fetched archive's files in an empty folder, and gives them to user unless that is nil.
func (s *sources) unpack(context.Context, *model.Source, string, *process.User) error { return nil }
