package control

import "fmt"

// Ground is why a command was refused.
type Ground int

// The grounds.
const (
	// Invalid says that the request could never succeed.
	Invalid Ground = iota + 1
	NotFound
	// Conflict says that the request does not go with the present state.
	Conflict
	// Unknown says that the caller's token is no longer stored.
	Unknown
)

// RefusalError says that a command changed nothing, and why.
type RefusalError struct {
	Ground  Ground
	Message string
}

func (e *RefusalError) Error() string { return e.Message }

func refuse(ground Ground, format string, args ...any) error {
	return &RefusalError{ground, fmt.Sprintf(format, args...)}
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return &RefusalError{Invalid, err.Error()}
}
