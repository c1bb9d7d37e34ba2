package daemon

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/core/hold"
	"github.com/belay-run/belay/internal/server"
	"github.com/belay-run/belay/internal/server/state"
)

// restoreOptions is the flags of `belay restore`.
type restoreOptions struct {
	dataDir, db, dbFile, keyFile string
	replace                      bool
}

func restoreCommand() *cobra.Command {
	var r restoreOptions
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a store from a backup, for a server to start from",
		Long: `Make a store from a backup, in a new data folder or an empty PostgreSQL database.

It calls no server, and needs the key file of the cluster that was backed up. Start the
servers afterwards, with the same --data-dir or --db, and the same key.`,
		Example: `  belay restore belay.backup --data-dir /var/lib/belay --key-file /etc/belay/key
  belay restore belay.backup --db postgres://belay@db.internal/belay --key-file /etc/belay/key`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return cli.Usagef("name one backup; the form is: belay restore FILE")
			}
			// An empty value, as from a variable that is not set, must not aim --replace at the default store.
			for _, name := range []string{"data-dir", "db", "db-file"} {
				if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
					return cli.Usagef("--%s is empty; leave it out for the default", name)
				}
			}
			return r.run(command.Context(), args[0], command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.dataDir, "data-dir", "", "the server's data `DIR` (default: belay in the XDG state folder)")
	flags.StringVar(&r.db, "db", "",
		"the `URL` of a PostgreSQL database to restore into (default: $BELAY_DB, or SQLite in the data folder)")
	flags.StringVar(&r.dbFile, "db-file", "", "read the database's URL from this `FILE`")
	command.MarkFlagsMutuallyExclusive("db", "db-file")
	flags.StringVar(&r.keyFile, "key-file", "",
		"the `FILE` of the key that the backup is encrypted with (default: key in the data folder)")
	flags.BoolVar(&r.replace, "replace", false, "discard the cluster that the store already holds")
	return command
}

// run checks the whole backup before it touches anything.
func (r restoreOptions) run(ctx context.Context, path string, stdout io.Writer) (err error) {
	r.db, _, err = secretSetting("db", r.db, r.dbFile)
	if err != nil {
		return err
	}
	if r.dataDir == "" && (r.db == "" || r.keyFile == "") {
		r.dataDir, err = dataDirPath("")
		if err != nil {
			return err
		}
	}
	keyPath := server.KeyPath(r.dataDir, r.keyFile)
	file, image, err := server.OpenBackup(ctx, path, keyPath)
	if err != nil {
		return err
	}
	if r.db != "" && r.dataDir != "" {
		if err := server.CheckMove(ctx, r.dataDir, keyPath, image); err != nil {
			return err
		}
	}
	store, err := r.createStore(ctx, image)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "Restored %s, as of %s, into %s.\nIts servers need the key in %s.\n",
		file, file.Taken.Format(time.RFC3339), store, keyPath)
	fmt.Fprintf(stdout, "It is on hold, so that a drill has no outside effect: %s.\n", hold.Notice)
	return nil
}

func (r restoreOptions) createStore(ctx context.Context, image state.Image) (store string, _ error) {
	if r.db != "" {
		return server.RestoreDatabase(ctx, r.db, image, r.replace)
	}
	dir, err := dataDirPath(r.dataDir)
	if err != nil {
		return "", err
	}
	lock, err := lockDataDir(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	return server.RestoreFolder(ctx, dir, image, r.replace)
}
