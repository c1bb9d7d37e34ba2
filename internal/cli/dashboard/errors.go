package dashboard

import (
	"encoding/json"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/client"
)

// errorJSON is an error as the page gets it: as the body of a response, or as the last line of a stream.
type errorJSON struct {
	Error   string `json:"error"`
	Message string `json:"message"`
}

var statuses = map[connect.Code]int{
	connect.CodeInvalidArgument:    http.StatusBadRequest,
	connect.CodeUnauthenticated:    http.StatusUnauthorized,
	connect.CodePermissionDenied:   http.StatusForbidden,
	connect.CodeNotFound:           http.StatusNotFound,
	connect.CodeFailedPrecondition: http.StatusConflict,
	connect.CodeResourceExhausted:  http.StatusTooManyRequests,
}

func apiError(code connect.Code, message string) error {
	return connect.NewError(code, errors.New(message))
}

// toErrorJSON converts an error. Every transient one gets the code "unavailable".
func toErrorJSON(err error) (status int, _ errorJSON) {
	code := connect.CodeOf(err)
	connectErr, _ := errors.AsType[*connect.Error](err)
	switch status, known := statuses[code]; {
	case known:
		return status, errorJSON{code.String(), connectErr.Message()}
	case client.Transient(err):
		code = connect.CodeUnavailable
	}
	return http.StatusBadGateway, errorJSON{code.String(), client.Explain(err)}
}

// handleErrors makes a handler that sends the error of handle, if there is one, to the page.
func handleErrors(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := handle(w, r)
		if err == nil {
			return
		}
		// If a write fails, the browser has gone.
		if status, f := toErrorJSON(err); w.Header().Get("Content-Type") == "" {
			_ = writeJSON(w, status, f)
		} else {
			_ = json.NewEncoder(w).Encode(f)
		}
	})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(value)
}
