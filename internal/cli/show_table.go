package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/cli/screen"
)

// showList prints a list as JSON, or as a table. In place of an empty table it prints ifEmpty, on stderr.
func showList[Item, JSON any](
	s *session, items []Item, asJSON func(Item) JSON, table func([]Item, time.Time) []screen.Line, ifEmpty string,
) {
	switch {
	case s.json:
		screen.JSON(s.out, mapSlice(items, asJSON))
	case len(items) == 0:
		s.errs.Printf("%s", ifEmpty)
	default:
		s.out.Print(table(items, time.Now())...)
	}
}

// listAll makes the body of a command that lists all that a call returns.
func listAll[Request, Response, Item, JSON any](
	m method[Request, Response], items func(*Response) []Item,
	asJSON func(Item) JSON, table func([]Item, time.Time) []screen.Line, ifEmpty string,
) action {
	return func(ctx context.Context, s *session, _ []string) error {
		response, err := read(ctx, s, m, new(Request))
		if err != nil {
			return err
		}
		showList(s, items(response), asJSON, table, ifEmpty)
		return nil
	}
}

// emptyNotice says that an app has none of some things. If no app is named, the cluster has none, and a hint follows.
func emptyNotice(app, things, hint string) string {
	if app != "" {
		return app + " has no " + things + "."
	}
	return strings.TrimSpace("There are no " + things + ". " + hint)
}

// titleIfAny returns the title of an optional column, or "" to leave the column out if no item needs it.
func titleIfAny[Item any](title string, items []Item, needs func(Item) bool) string {
	if slices.ContainsFunc(items, needs) {
		return title
	}
	return ""
}

func numberCell(n int32) screen.Span { return plainf("%d", n) }

func listCell(items []string) screen.Span { return plain(strings.Join(items, ",")) }

func yesNo(yes bool) screen.Span {
	if yes {
		return plain("yes")
	}
	return plain("no")
}

func ageCell(then *timestamppb.Timestamp, now time.Time) screen.Span {
	if then == nil {
		return screen.Span{}
	}
	return plain(ageOf(then, now))
}
