package api

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Connect puts each message of a stream in an envelope: a byte of flags, and a length of four bytes.
const (
	envelopeBytes = 5
	endOfStream   = 2
)

// withJSONLines lets a call that answers with a stream be made like any other, with application/json, and answers
// with a line of JSON for each message. That is what curl can send and show.
func withJSONLines(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
		case r.Method != http.MethodPost:
		case kind == "" || kind == "application/x-www-form-urlencoded": // The second is what curl -d sends.
			writeError(w, r, fail(connect.CodeInvalidArgument,
				"this call needs the header `Content-Type: application/json`, which curl --json sends"))
			return
		case kind == "application/json" && isServerStream(r.URL.Path):
			serveLines(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	_ = connect.NewErrorWriter().Write(w, r, err) // If it fails, the caller has gone.
}

func isServerStream(procedure string) bool {
	name := strings.ReplaceAll(strings.TrimPrefix(procedure, "/"), "/", ".")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	method, ok := found.(protoreflect.MethodDescriptor)
	return ok && method.IsStreamingServer() && !method.IsStreamingClient()
}

func serveLines(w http.ResponseWriter, r *http.Request, next http.Handler) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1)) // Connect refuses the byte too many.
	if err != nil {
		writeError(w, r, fail(connect.CodeInvalidArgument, "the request was cut short"))
		return
	}
	enveloped := r.Clone(r.Context())
	envelope := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body)))
	enveloped.Body = io.NopCloser(bytes.NewReader(append(envelope, body...)))
	enveloped.ContentLength = int64(envelopeBytes + len(body))
	enveloped.Header.Set("Content-Type", "application/connect+json")
	enveloped.Header.Del("Connect-Accept-Encoding")
	enveloped.Header.Del("Connect-Content-Encoding")
	next.ServeHTTP(&lineWriter{to: w, request: r, header: http.Header{}}, enveloped)
}

// lineWriter takes messages out of their envelopes. It holds the header back until the first, so that a stream
// which fails at once has the status and the body of any failed call.
type lineWriter struct {
	to      http.ResponseWriter
	request *http.Request
	// header is for Connect's stream, and is not sent.
	header  http.Header
	pending []byte
	begun   bool
}

func (l *lineWriter) Header() http.Header { return l.header }

// WriteHeader has nothing to pass on, since a stream's errors are in its last message.
func (*lineWriter) WriteHeader(int) {}

// Flush has nothing to do, since each line is flushed.
func (*lineWriter) Flush() {}

func (l *lineWriter) Write(data []byte) (int, error) {
	l.pending = append(l.pending, data...)
	for len(l.pending) >= envelopeBytes {
		end := envelopeBytes + int(binary.BigEndian.Uint32(l.pending[1:]))
		if len(l.pending) < end {
			break
		}
		send := l.line
		if l.pending[0]&endOfStream != 0 {
			send = l.end
		}
		if err := send(l.pending[envelopeBytes:end]); err != nil {
			return 0, err
		}
		l.pending = l.pending[end:]
	}
	return len(data), nil
}

func (l *lineWriter) begin() {
	l.begun = true
	l.to.Header().Set("Content-Type", "application/x-ndjson")
}

func (l *lineWriter) line(message []byte) error {
	l.begin()
	if _, err := fmt.Fprintf(l.to, "%s\n", message); err != nil {
		return err
	}
	return http.NewResponseController(l.to).Flush()
}

func (l *lineWriter) end(message []byte) error {
	var last struct {
		Error *struct {
			Code    connect.Code
			Message string
		}
	}
	switch err := json.Unmarshal(message, &last); {
	case err != nil:
		return err
	case last.Error == nil:
		l.begin()
	case l.begun:
		return l.line(message)
	default:
		writeError(l.to, l.request, connect.NewError(last.Error.Code, errors.New(last.Error.Message)))
	}
	return nil
}
