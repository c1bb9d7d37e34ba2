package refusal_test

import (
	"errors"
	"testing"

	"github.com/belay-run/belay/internal/core/refusal"
)

func TestOnlyANearNameIsSuggested(t *testing.T) {
	known := []string{"db", "website", "websites"}
	for name, want := range map[string]string{
		"websit":  "did you mean website?",
		"wbsites": "did you mean websites?",
		"worker":  "advice",
		"mq":      "advice", // Every letter would have to change.
	} {
		if got := refusal.Suggest(name, known, "advice"); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAFailedValidationKeepsItsMessage(t *testing.T) {
	refused, ok := errors.AsType[*refusal.Error](refusal.IfInvalid(errors.New("100% wrong")))
	if !ok || *refused != (refusal.Error{Code: refusal.CodeInvalid, Message: "100% wrong"}) {
		t.Errorf("got %v", refused)
	}
	if err := refusal.IfInvalid(nil); err != nil {
		t.Errorf("a validation that passed gave %v", err)
	}
}
