package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/uploads"
)

const (
	// uploadIdleTimeout is how long an upload may send nothing.
	uploadIdleTimeout = 2 * time.Minute
	// fetchPiece is small enough to come through a slow link before its cell takes the server for silent.
	fetchPiece = 64 << 10
)

func (s *service) OfferSource(ctx context.Context, r *apiv1.OfferSourceRequest) (*apiv1.OfferSourceResponse, error) {
	stored, err := s.Uploads.Offer(ctx, tokenOf(ctx), r.App, r.Source)
	return &apiv1.OfferSourceResponse{Stored: stored}, err
}

func (s *service) UploadSource(
	ctx context.Context, stream *connect.ClientStream[apiv1.UploadSourceRequest],
) (*apiv1.UploadSourceResponse, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopped := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		callerOf(ctx).stopReading()
	})
	defer func() {
		if !stop() {
			<-stopped // The connection must not be touched once the call is over.
		}
	}()
	in := &uploadReader{stream: stream, idle: time.AfterFunc(uploadIdleTimeout, func() {
		cancel(fail(connect.CodeDeadlineExceeded, "the upload has sent nothing for "+uploadIdleTimeout.String()))
	})}
	defer in.idle.Stop()

	err := in.receive()
	if offer := stream.Msg().Offer; err == nil && offer != nil {
		err = s.Uploads.Put(ctx, offer.App, offer.Source, in)
	} else if err == nil || errors.Is(err, io.EOF) {
		err = refusal.Invalid("an upload must start with an offer")
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return new(apiv1.UploadSourceResponse), sourceError(err)
}

// uploadReader reads the data of an upload's messages.
type uploadReader struct {
	stream *connect.ClientStream[apiv1.UploadSourceRequest]
	idle   *time.Timer
	data   []byte
}

func (in *uploadReader) receive() error {
	in.idle.Reset(uploadIdleTimeout)
	defer in.idle.Stop()
	if !in.stream.Receive() {
		return cmp.Or(in.stream.Err(), io.EOF)
	}
	in.data = in.stream.Msg().Data
	return nil
}

func (in *uploadReader) Read(buffer []byte) (int, error) {
	for len(in.data) == 0 {
		if err := in.receive(); err != nil {
			return 0, err
		}
	}
	n := copy(buffer, in.data)
	in.data = in.data[n:]
	return n, nil
}

func (s *service) FetchSource(
	ctx context.Context,
	r *apiv1.FetchSourceRequest,
	stream *connect.ServerStream[apiv1.FetchSourceResponse],
) error {
	upload, err := uploads.Assigned(s.writer.Snapshot(), tokenOf(ctx), r.Digest)
	if err != nil {
		return err
	}
	if err := stream.Send(&apiv1.FetchSourceResponse{CreatedAt: upload.CreatedAt}); err != nil {
		return err
	}
	return sourceError(s.Uploads.Get(ctx, upload, func(data []byte) error {
		for piece := range slices.Chunk(data, fetchPiece) {
			if err := stream.Send(&apiv1.FetchSourceResponse{Data: piece}); err != nil {
				return err
			}
		}
		return nil
	}))
}

// sourceError gives their codes to the errors that only sources have.
func sourceError(err error) error {
	if _, ok := errors.AsType[*source.InvalidArchiveError](err); ok {
		return connect.NewError(connect.CodeInvalidArgument, err)
	}
	if _, ok := errors.AsType[*uploads.DamagedError](err); ok {
		return connect.NewError(connect.CodeDataLoss, err)
	}
	if _, ok := errors.AsType[*uploads.ReadError](err); ok {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	return err
}
