package api

import (
	"context"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
)

func (s *service) Backup(context.Context, *apiv1.BackupRequest, *connect.ServerStream[apiv1.BackupResponse]) error {
	return fail(connect.CodeUnimplemented, "this server does not make backups")
}
