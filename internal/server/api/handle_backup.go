package api

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
)

const backupPiece = 64 << 10

// Backups writes a backup file of the store as it is now.
type Backups func(context.Context, io.Writer) error

// Backup sends the file as it is made, and heartbeats while there is nothing of it to send.
func (s *service) Backup(
	ctx context.Context, _ *apiv1.BackupRequest, stream *connect.ServerStream[apiv1.BackupResponse],
) error {
	var maker sync.WaitGroup
	defer maker.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pieces := make(chan []byte)
	made := make(chan error, 1)
	maker.Go(func() { made <- s.Backups(ctx, pieceWriter{ctx, pieces}) })

	heartbeat := time.NewTicker(apiv1.Heartbeat)
	defer heartbeat.Stop()
	for {
		var piece []byte
		select {
		case piece = <-pieces:
		case <-heartbeat.C:
		case err := <-made:
			if ctx.Err() != nil || err == nil {
				return ctx.Err()
			}
			return connect.NewError(connect.CodeUnavailable, err)
		}
		if err := stream.Send(&apiv1.BackupResponse{Data: piece}); err != nil {
			return err
		}
	}
}

// pieceWriter hands what is written to the goroutine that sends it.
type pieceWriter struct {
	ctx    context.Context
	pieces chan<- []byte
}

func (w pieceWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, backupPiece) {
		select {
		case w.pieces <- slices.Clone(piece):
		case <-w.ctx.Done():
			return 0, w.ctx.Err()
		}
	}
	return len(data), nil
}
