package api

import (
	"context"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
)

const backupPiece = 64 << 10

// Backups returns a backup file of the store as it is now.
type Backups func(context.Context) ([]byte, error)

// Backup sends heartbeats while the file is made.
func (s *service) Backup(ctx context.Context, _ *apiv1.BackupRequest, stream *connect.ServerStream[apiv1.BackupResponse]) error {
	var maker sync.WaitGroup
	defer maker.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var file []byte
	made := make(chan error, 1)
	maker.Go(func() {
		var err error
		file, err = s.backups(ctx)
		made <- err
	})

	heartbeat := time.NewTicker(apiv1.Heartbeat)
	defer heartbeat.Stop()
	for {
		select {
		case <-heartbeat.C:
			if err := stream.Send(new(apiv1.BackupResponse)); err != nil {
				return err
			}
		case err := <-made:
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil {
				return connect.NewError(connect.CodeUnavailable, err)
			}
			return sendBackup(stream, file)
		}
	}
}

func sendBackup(stream *connect.ServerStream[apiv1.BackupResponse], file []byte) error {
	for piece := range slices.Chunk(file, backupPiece) {
		if err := stream.Send(&apiv1.BackupResponse{Data: piece}); err != nil {
			return err
		}
	}
	return nil
}
