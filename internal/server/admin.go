package server

import (
	"context"
	"encoding/pem"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// adminConfig keeps the token of the last client.yaml if it is still good, so that copies of the file go
// on working. Otherwise it makes a new one: whoever can read the data folder owns the cluster anyway.
func adminConfig(ctx context.Context, c Config, writer *state.Writer, controller *control.Controller) (client.Config, error) {
	snapshot := writer.Snapshot()
	config := client.Config{
		Addresses: c.Addresses,
		CA:        string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: snapshot.Authority().Certificate})),
	}
	last, err := client.ReadConfig(filepath.Join(c.Dir, client.ConfigFile))
	if err == nil && control.Authenticate(snapshot, last.Token).GetAccess() == model.Access_ACCESS_ADMIN {
		config.Token = last.Token
		return config, nil
	}
	token, err := controller.CreateToken(ctx, model.Access_ACCESS_ADMIN)
	if err != nil {
		return client.Config{}, fmt.Errorf("make an admin token: %w", err)
	}
	config.Token = token.Text()
	return config, nil
}

func writeConfig(dir string, config client.Config) error {
	data, err := config.Marshal()
	if err == nil {
		err = renameio.WriteFile(filepath.Join(dir, client.ConfigFile), data, 0o600, renameio.IgnoreUmask(), renameio.WithTempDir(dir))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", client.ConfigFile, err)
	}
	return nil
}
