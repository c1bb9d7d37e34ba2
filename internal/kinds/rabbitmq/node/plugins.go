package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
)

// setPlugins has RabbitMQ rewrite its own list, on the volume, from the one that belay keeps. Its tool takes about as
// long as a node's boot, so it is not run where it has succeeded before and nothing has changed since.
func (m member) setPlugins(mode string) error {
	names, err := os.ReadFile(m.file(rabbitmq.PluginsFile))
	if err != nil {
		return err
	}
	wanted := strings.Fields(string(names))
	record := m.path(pluginsSetFile)
	if last, err := os.ReadFile(record); err == nil && string(last) == m.pluginsState(wanted) {
		return nil
	}
	if err := os.Remove(record); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := m.run("rabbitmq-plugins", append([]string{"set", "--quiet", mode}, wanted...)...); err != nil {
		return err
	}
	return os.WriteFile(record, []byte(m.pluginsState(wanted)), 0o600)
}

// pluginsState is all that the tool's outcome depends on: the wanted plugins, RabbitMQ's list, the installed plugins
// with their versions, and the user's settings, which may name other folders. What cannot be read counts as empty.
func (m member) pluginsState(wanted []string) string {
	enabled, _ := os.ReadFile(m.path(enabledPluginsFile))
	settings, _ := os.ReadFile(m.file(rabbitmq.EnvFile))
	installed := membercmd.ListFolder(m.volume, rabbitmq.RunHome, "plugins")
	return fmt.Sprintf("%x\n", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", wanted, enabled, installed, settings)))
}
