package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
)

const (
	uploadChunk = 256 << 10
	// uploadRetryPeriod is how long an upload is retried after its first failure. That is longer than an election or
	// a restart, and short enough to give up on a store that is full.
	uploadRetryPeriod = time.Minute
)

// upload returns once the app's manifest may name its source. An upload is safe to repeat, so it outlasts a
// failover. It does not wait for a server that the command has never reached.
func (s *session) upload(ctx context.Context, h hashedSource) error {
	if _, err := s.connect(); err != nil {
		return err
	}
	var failed time.Time
	var last error
	err := client.Retry(ctx, nil, func(ctx context.Context) error {
		last = s.uploadOnce(ctx, h)
		switch {
		case !client.Transient(last) || ctx.Err() != nil:
		case !s.reachedServer && unreachable(last), !failed.IsZero() && time.Since(failed) > uploadRetryPeriod:
			return errStopReading
		case failed.IsZero():
			failed = time.Now()
			s.warn("the upload of " + h.App.Name + "'s source will be tried again: " + client.Explain(last))
		}
		return last
	})
	switch {
	case err == nil:
		return nil
	case !s.reachedServer && ctx.Err() == nil:
		return withAdvice(last)
	default:
		return sourceFailure(ctx, h.Folder, last)
	}
}

func (s *session) uploadOnce(ctx context.Context, h hashedSource) error {
	offer := &apiv1.OfferSourceRequest{App: h.App.Name, Source: h.source}
	if answer, err := call(ctx, s, rpc.OfferSource, offer); err != nil || answer.GetStored() {
		return err
	}
	m := s.newMeter(h, "uploading")
	defer m.end()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // It breaks off an upload that is not whole.
	stream, err := s.client.Sources.UploadSource(ctx)
	if err != nil {
		return err
	}
	out := &uploadWriter{stream: stream, offer: offer}
	pieces := bufio.NewWriterSize(out, uploadChunk)
	err = h.tree.Pack(ctx, h.source, pieces, m.show)
	if err == nil {
		err = pieces.Flush()
	}
	// If the server has ended the call, its answer says why.
	if err == nil || out.ended {
		_, err = stream.CloseAndReceive()
	}
	if err == nil {
		s.reportf(h.App.Name, "uploaded its source (%s, %s; %s compressed)",
			plural(h.tree.Files, "file"), humanize.IBytes(uint64(h.tree.Bytes)), humanize.IBytes(out.sent))
	}
	return err
}

// uploadWriter sends each write as a message of an upload.
type uploadWriter struct {
	stream *connect.ClientStreamForClientSimple[apiv1.UploadSourceRequest, apiv1.UploadSourceResponse]
	// offer is sent with the first message only.
	offer *apiv1.OfferSourceRequest
	sent  uint64
	ended bool
}

func (o *uploadWriter) Write(data []byte) (int, error) {
	if err := o.stream.Send(&apiv1.UploadSourceRequest{Offer: o.offer, Data: data}); err != nil {
		o.ended = errors.Is(err, io.EOF)
		return 0, err
	}
	o.offer = nil
	o.sent += uint64(len(data))
	return len(data), nil
}
