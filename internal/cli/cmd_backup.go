package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/server/backup"
)

func backupCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save the cluster's state to a file",
		Long: `Save the cluster's state, kept events and sources to a file, as of one commit, while it
runs. It replaces an earlier backup of the same cluster, and no other file.

The file is encrypted with the servers' key, and does not hold that key. Keep a copy
of their key file: "belay restore" needs it.`,
		Example:           "  belay backup /var/backups/belay.backup",
		ValidArgsFunction: completeFiles,
	}, runBackup, argument{name: "FILE"})
}

func runBackup(ctx context.Context, s *session, args []string) error {
	path := args[0]
	if path == "" || path == "-" {
		return Usagef("name a file; a backup is read back and checked, so it cannot go to stdout")
	}
	ctx, stop := untilSignal(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	file, err := saveBackup(ctx, s, path)
	if err != nil && ctx.Err() != nil {
		return interrupted(ctx, "the backup; "+path+" is as it was")
	}
	if err != nil {
		return err
	}
	s.out.Printf("%s: saved %s, encrypted with the key %s", path, file, file.KeyID())
	return nil
}

// saveBackup leaves the path as it was unless a whole backup is on the disk.
func saveBackup(ctx context.Context, s *session, path string) (*backup.File, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := checkReplaceable(path); err != nil {
		return nil, err
	}
	writeError := func(err error) error {
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err // Its path is the draft's.
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		return nil
	}
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithStaticPermissions(0o600))
	if err != nil {
		return nil, writeError(err)
	}
	defer func() { _ = draft.Cleanup() }() // The cause matters.

	request := func() *apiv1.BackupRequest { return new(apiv1.BackupRequest) }
	err = stream(ctx, s, rpc.Backup, noReconnect, request, func(piece *apiv1.BackupResponse) error {
		_, err := draft.Write(piece.GetData())
		return writeError(err)
	})
	if err != nil {
		return nil, err
	}
	if _, err := draft.Seek(0, io.SeekStart); err != nil {
		return nil, writeError(err)
	}
	file, err := backup.Read(draft)
	if err != nil {
		return nil, fmt.Errorf("nothing was saved, since what the server sent %w", err)
	}
	if err := checkSameCluster(path, file); err != nil {
		return nil, err
	}
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return nil, writeError(err)
	}
	return file, writeError(syncFolder(filepath.Dir(path)))
}

// checkReplaceable refuses a path that holds anything but a backup, so that a typo cannot overwrite a key or a store.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a folder or a device; name a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(backup.Magic))))
	if err == nil && len(start) > 0 && string(start) != backup.Magic {
		return fmt.Errorf("%s exists and is not a belay backup, so it is left alone; name another file", path)
	}
	return err
}

// checkSameCluster keeps a cluster that was made by mistake from replacing the backup of the one that was lost.
func checkSameCluster(path string, next *backup.File) error {
	old, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer old.Close()
	if info, err := old.Stat(); err != nil || info.Size() == 0 {
		return err
	}
	const advice = "so it is left alone; name another file, or move this one away"
	switch same, err := next.SameCluster(old); {
	case err != nil:
		return fmt.Errorf("%s %w; it may be another cluster's backup, %s", path, err, advice)
	case !same:
		return fmt.Errorf("%s is a backup of another cluster, %s", path, advice)
	default:
		return nil
	}
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
