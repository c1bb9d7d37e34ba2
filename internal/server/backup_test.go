package server

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

func backUp(t *testing.T, admin *client.Client, keyPath string) state.Image {
	t.Helper()
	var data []byte
	must(t, client.Follow(t.Context(), admin.Cluster.Backup, &apiv1.BackupRequest{},
		func(piece *apiv1.BackupResponse) error {
			data = append(data, piece.Data...)
			return nil
		}))
	path := filepath.Join(t.TempDir(), "belay.backup")
	must(t, os.WriteFile(path, data, 0o600))
	_, image, err := OpenBackup(t.Context(), path, keyPath)
	must(t, err)
	return image
}

func TestAClusterMovesInEveryDirection(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	server := launch(t, Config{Dir: t.TempDir(), KeyFile: keyFile})
	must(t, server.failure)
	token := server.Token
	value := strings.Repeat("hunter2 ", 4000)
	for _, name := range []string{"a", "b", "c"} { // Together they take more than one piece of the stream.
		_, err := dial(t, server.Config).Cluster.SetSecret(t.Context(),
			&apiv1.SetSecretRequest{Name: name, Value: []byte(value)})
		must(t, err)
	}

	files := newArchive(t, 600<<10) // And this more than one chunk.
	must(t, files.upload(t, dial(t, server.Config), "web"))
	machine := joinCell(t, server.Config, "one")
	must(t, files.apply(t, dial(t, server.Config), "web"))

	for _, url := range []string{"", pgtest.Start(t).URL, pgtest.Start(t).URL, ""} {
		image := backUp(t, dial(t, server.Config), keyFile)
		must(t, server.stop())
		next := Config{Dir: t.TempDir(), Database: url, KeyFile: keyFile}
		var err error
		if url == "" {
			_, err = RestoreFolder(t.Context(), next.Dir, image, false)
		} else {
			_, err = RestoreDatabase(t.Context(), url, image, false)
		}
		must(t, err)

		server = launch(t, next)
		must(t, server.failure)
		admin := dial(t, client.Config{Addresses: server.Addresses, Token: token})
		secret, err := admin.Cluster.GetSecret(t.Context(), &apiv1.GetSecretRequest{Name: "c"})
		if err != nil || string(secret.Value) != value {
			t.Fatalf("the first server's token got another secret, or %v", err)
		}
		must(t, files.fetch(t, dial(t, client.Config{Addresses: server.Addresses, Token: machine})))
		now := backUp(t, admin, keyFile)
		if now.Head.History == image.Head.History || now.EventsAfter() != 0 || len(now.Events) < len(image.Events) {
			t.Errorf("%+v with %d events became %+v with %d", image.Head, len(image.Events), now.Head, len(now.Events))
		}
	}
}

func TestAServerLeavesADatabaseThatHasGotAnotherKey(t *testing.T) {
	url := pgtest.Start(t).URL
	server := launch(t, Config{Dir: t.TempDir(), Database: url})
	must(t, server.failure)
	_, image, err := OpenBackup(t.Context(), "backup/testdata/v1.backup", "backup/testdata/v1.key")
	must(t, err)

	// With its renewals refused it is as good as frozen, and the lease is free.
	db, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(),
		`UPDATE belay_lease SET holder = '', expires_at = '-infinity';
		ALTER TABLE belay_lease ADD CONSTRAINT frozen CHECK (holder = '')`)
	must(t, err)
	_, err = RestoreDatabase(t.Context(), url, image, true)
	must(t, err)
	_, err = db.Exec(t.Context(), `
		ALTER TABLE belay_lease DROP CONSTRAINT frozen;
		UPDATE belay_lease SET holder = 'another', address = '127.0.0.1:1', expires_at = 'infinity'`)
	must(t, err)
	if err := server.wait(); err == nil || !strings.Contains(err.Error(), "the database has been replaced") {
		t.Errorf("got %v", err)
	}
}

func TestAServerWithoutTheBBSAPIKeepsDiegosRecordsThroughABackup(t *testing.T) {
	c := Config{Dir: t.TempDir(), KeyFile: filepath.Join(t.TempDir(), "key")}
	server := launch(t, c)
	must(t, server.failure)
	image := backUp(t, dial(t, server.Config), c.KeyFile)
	key, err := seal.ReadFile(c.KeyFile)
	must(t, err)
	desired := &diego.DesiredLRP{ProcessGuid: "web", Instances: 1}
	domain := &diego.Domain{Name: "apps"}
	slot := &diego.Slot{ProcessGuid: "web", Ordinary: &diego.ActualLRP{
		State:                "RUNNING",
		ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{InstanceGuid: "i", CellId: "x"},
	}}
	for place, record := range map[state.Key]proto.Message{
		{Kind: records.KindDesired, Name: "web"}: desired,
		{Kind: records.KindSlot, Name: "web/a0"}: slot,
		{Kind: records.KindDomain, Name: "apps"}: domain,
	} {
		value, err := proto.Marshal(record)
		must(t, err)
		image.Rows = append(image.Rows, key.SealRows([]state.Row{{Key: place, Value: value}})...)
	}

	for range 2 {
		must(t, server.stop())
		c.Dir = t.TempDir()
		_, err = RestoreFolder(t.Context(), c.Dir, image, false)
		must(t, err)
		server = launch(t, c)
		must(t, server.failure)
		image = backUp(t, dial(t, server.Config), c.KeyFile)
	}
	must(t, server.stop())
	s := load(t, c)
	if !proto.Equal(records.Desired.Get(s, "web"), desired) || !proto.Equal(records.Domains.Get(s, "apps"), domain) {
		t.Error("the desired LRP or the domain is lost")
	}
	if got := slices.Collect(records.SlotsOn(s, "x")); len(got) != 1 || !proto.Equal(got[0], slot) {
		t.Errorf("the cell has %v, want %v", got, slot)
	}
}
