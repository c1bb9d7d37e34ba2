package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const nomadAPI = "http://127.0.0.1:4646/v1"

// nomadAgent is a server and a client in one, which keeps its state on disk as belay does. It looks for no
// update, cloud, Consul or Vault.
const nomadAgent = `
data_dir                    = "/run/nomad"
bind_addr                   = "127.0.0.1"
log_level                   = "WARN"
disable_update_check        = true
disable_anonymous_signature = true
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
server {
  enabled          = true
  bootstrap_expect = 1
}
client {
  enabled           = true
  network_interface = "lo"
  cpu_total_compute = 100000 # Not every virtual machine says what it has.
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
vault {
  enabled = false
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
`

// nomadJob runs a plain process, as belay does, and restarts it with no delay.
const nomadJob = `{"Job": {"ID": %q, "Type": "service", "TaskGroups": [{
  "Name": "app", "Count": %d,
  "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
  "RestartPolicy": {"Attempts": 10, "Delay": 0, "Mode": "delay"},
  "EphemeralDisk": {"SizeMB": 11},
  "Tasks": [{
    "Name": "app", "Driver": "raw_exec", "Config": {"command": %q, "args": %s},
    "Env": {"PORT": "${NOMAD_PORT_http}"},
    "LogConfig": {"MaxFiles": 10, "MaxFileSizeMB": 1},
    "Resources": {"CPU": 100, "MemoryMB": 128}
  }]
}]}}`

type nomad struct{}

func startNomad(ctx context.Context, t trial) error {
	// The trial's folder is on disk, but its own path is too long for the sockets that Nomad makes in it.
	err := errors.Join(os.Mkdir("/run/nomad", 0o700),
		unix.Mount(t.Dir, "/run/nomad", "", unix.MS_BIND, ""))
	if err != nil {
		return fmt.Errorf("mount its data folder: %w", err)
	}
	err = launch(ctx, map[string]string{"nomad.hcl": nomadAgent},
		"nomad", "agent", "-config", "nomad.hcl")
	if err != nil {
		return err
	}
	return eventually(ctx, func() error {
		listing, err := ask(ctx, nomadAPI+"/nodes", "", "")
		if err != nil {
			return err
		}
		var nodes []struct {
			Status  string
			Drivers map[string]struct{ Healthy bool }
		}
		if err := json.Unmarshal([]byte(listing), &nodes); err != nil {
			return err
		}
		if len(nodes) == 0 || nodes[0].Status != "ready" || !nodes[0].Drivers["raw_exec"].Healthy {
			return errors.New("its node is not ready")
		}
		return nil
	})
}

// submit goes straight to the API, which spares Nomad the start of its command line.
func (nomad) submit(ctx context.Context, app string, n int, command []string) error {
	args, err := json.Marshal(command[1:])
	if err == nil {
		_, err = ask(ctx, nomadAPI+"/jobs", "", fmt.Sprintf(nomadJob, app, n, command[0], args))
	}
	return err
}
