package bbs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	maxBodyBytes = 4 << 20
	// maxNesting counts messages, of which each level of actions takes two.
	maxNesting = 256
	// A client gets this long to send its request, and as long again to take the response.
	transferTimeout = time.Minute
	// listBufferBytes is how much of a listing is gathered for one write.
	listBufferBytes = 128 << 10
)

// message is a pointer to the generated type T.
type message[T any] interface {
	*T
	proto.Message
}

func noRequest[Response proto.Message](serve func() Response) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { respond(w, serve()) }
}

// errorResponse does for any call, since the error is the first field of every response.
func errorResponse(e *diego.Error) proto.Message { return &diego.ActualLRPLifecycleResponse{Error: e} }

// command serves a call whose response has nothing but an error.
func command[T any, Request message[T]](serve func(context.Context, Request) error) http.HandlerFunc {
	return unary(errorResponse, func(ctx context.Context, r Request) (proto.Message, error) {
		return errorResponse(nil), serve(ctx, r)
	})
}

// query serves a call that only reads the newest snapshot.
func query[T any, Request message[T], Response proto.Message](
	w *state.Writer, serve func(*state.Snapshot, Request) (Response, error),
) http.HandlerFunc {
	return unary(errorResponse, func(_ context.Context, r Request) (Response, error) { return serve(w.Snapshot(), r) })
}

// unary serves any call with one request and one response. failure makes the response for an error.
func unary[T any, Request message[T], Response proto.Message](
	failure func(*diego.Error) proto.Message, serve func(context.Context, Request) (Response, error),
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := Request(new(T))
		var response proto.Message
		err := decode(w, r, request)
		if err == nil {
			response, err = serve(r.Context(), request)
		}
		if err != nil {
			response = failure(errorOf(err))
		}
		respond(w, response)
	}
}

func decode(w http.ResponseWriter, r *http.Request, request proto.Message) error {
	connection := http.NewResponseController(w)
	//nolint:errcheck // Without a deadline, the server's own apply.
	connection.SetReadDeadline(time.Now().Add(transferTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(diego.Error_InvalidRequest, "the request is larger than %d MiB", maxBodyBytes>>20)
	} else if err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	connection.SetReadDeadline(time.Time{}) //nolint:errcheck // As above.

	options := proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxNesting}
	if err := options.Unmarshal(body, request); err != nil {
		return refuse(diego.Error_InvalidRequest, "the body is not a %s: %v",
			request.ProtoReflect().Descriptor().Name(), err)
	}
	if err := diego.ValidateRequest(request); err != nil {
		return refuse(diego.Error_InvalidRequest, "%v", err)
	}
	return nil
}

// respond answers with status 200 whatever the outcome, since Diego's clients read errors from the body.
func respond(w http.ResponseWriter, response proto.Message) {
	http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout)) //nolint:errcheck // As in decode.
	w.Header().Set("Content-Type", "application/x-protobuf")
	if l, ok := response.(listing); ok {
		sendParts(w, l.parts)
		return
	}
	body, err := proto.Marshal(response)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	send(w, body)
}

func send(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Write(body) //nolint:errcheck // There is no one left to tell.
}

// sendParts sends a long body as it comes, so that it takes little memory and the client reads meanwhile.
func sendParts(w http.ResponseWriter, parts iter.Seq[[]byte]) {
	var buffer []byte
	begun := false
	for part := range parts {
		buffer = append(buffer, part...)
		if len(buffer) >= listBufferBytes {
			if _, err := w.Write(buffer); err != nil {
				return
			}
			buffer = buffer[:0]
			begun = true
		}
	}
	if begun {
		w.Write(buffer) //nolint:errcheck // As in send.
	} else {
		send(w, buffer)
	}
}
