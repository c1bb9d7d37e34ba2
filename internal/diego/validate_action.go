package diego

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Kind returns the one of an action's nine fields that counts, which is the first that is set, or nil.
func (a *Action) Kind() proto.Message {
	switch {
	case a.GetDownloadAction() != nil:
		return a.DownloadAction
	case a.GetUploadAction() != nil:
		return a.UploadAction
	case a.GetRunAction() != nil:
		return a.RunAction
	case a.GetTimeoutAction() != nil:
		return a.TimeoutAction
	case a.GetEmitProgressAction() != nil:
		return a.EmitProgressAction
	case a.GetTryAction() != nil:
		return a.TryAction
	case a.GetParallelAction() != nil:
		return a.ParallelAction
	case a.GetSerialAction() != nil:
		return a.SerialAction
	case a.GetCodependentAction() != nil:
		return a.CodependentAction
	}
	return nil
}

func (a *Action) validate() error { return a.validateAt(1) }

func (a *Action) validateAt(depth int) error {
	if depth > MaxActionDepth {
		return &fieldError{"action", fmt.Sprintf("is nested more than %d deep", MaxActionDepth)}
	}
	inner := func(a *Action) error { return a.validateAt(depth + 1) }
	list := func(actions []*Action) error {
		return cmp.Or(rule(len(actions) > 0, "actions", "is empty"), each("actions", actions, inner))
	}
	switch a := a.Kind().(type) {
	case *DownloadAction:
		return within("download", cmp.Or(validateFetch(a), required("user", a.User)))
	case *UploadAction:
		return within("upload", cmp.Or(required("from", a.From), required("to", a.To), required("user", a.User)))
	case *RunAction:
		return within("run", cmp.Or(required("path", a.Path), required("user", a.User)))
	case *TimeoutAction:
		return within("timeout", cmp.Or(part("action", a.Action, inner),
			rule(a.TimeoutMs > 0, "timeout_ms", "must be positive")))
	case *EmitProgressAction:
		return part("emit_progress.action", a.Action, inner)
	case *TryAction:
		return part("try.action", a.Action, inner)
	case *ParallelAction:
		return within("parallel", list(a.Actions))
	case *SerialAction:
		return within("serial", list(a.Actions))
	case *CodependentAction:
		return within("codependent", list(a.Actions))
	}
	return &fieldError{"kind", "is missing: set one, such as run"}
}

// fetch is a download action or a cached dependency.
type fetch interface {
	GetFrom() string
	GetTo() string
	GetChecksumAlgorithm() string
	GetChecksumValue() string
}

func validateFetch(f fetch) error {
	algorithm := strings.ToLower(f.GetChecksumAlgorithm())
	value := f.GetChecksumValue()
	err := cmp.Or(required("from", f.GetFrom()), required("to", f.GetTo()))
	if err != nil || algorithm == "" && value == "" {
		return err
	}
	return cmp.Or(
		rule(slices.Contains([]string{"md5", "sha1", "sha256"}, algorithm),
			"checksum_algorithm", "must be md5, sha1 or sha256"),
		required("checksum_value", value),
	)
}
