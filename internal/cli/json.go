package cli

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// The types whose names end in JSON are all that -o json prints. Scripts rely on them, so a field may be added but
// never renamed or removed.

// mapSlice converts a list. The result is never nil, so that JSON shows [] for an empty one.
func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func nonNil(items []string) []string { return append([]string{}, items...) }

func optionalTime(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}
