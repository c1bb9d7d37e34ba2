package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/kinds/membercmd"
)

// installation is a RabbitMQ on this machine.
type installation struct {
	// home holds sbin and plugins.
	home    string
	version string
}

// findInstallation looks in a folder, or if that is empty along a PATH. It sees through the wrappers that
// packages put there, which change the user or HOME.
func findInstallation(folder, path string) (installation, error) {
	places := filepath.SplitList(path)
	if folder != "" {
		places = []string{filepath.Join(folder, "sbin"), filepath.Join(folder, "bin")}
	}
	for _, place := range places {
		if _, err := os.Stat(filepath.Join(place, "rabbitmq-server")); err != nil || !filepath.IsAbs(place) {
			continue
		}
		for _, dir := range []string{place, filepath.Join(place, "../lib/rabbitmq/bin")} {
			if found, ok := installationOf(filepath.Join(dir, "rabbitmq-server")); ok {
				return found, nil
			}
		}
	}
	if folder != "" {
		return installation{}, fmt.Errorf("rabbitmq-server: not found in %s on this cell; "+
			"install RabbitMQ there, or change the annotation belay.run/installation", folder)
	}
	return installation{}, fmt.Errorf("rabbitmq-server: not found on this cell's PATH; install RabbitMQ 4, "+
		"or name its folder in the annotation belay.run/installation (PATH is %s)", path)
}

func installationOf(script string) (installation, bool) {
	script, err := filepath.EvalSymlinks(script)
	if err != nil {
		return installation{}, false
	}
	home := filepath.Dir(filepath.Dir(script))
	for _, plugin := range membercmd.ListFolder(home, "plugins") {
		if version, ok := strings.CutPrefix(plugin, "rabbit-"); ok {
			return installation{home, strings.TrimSuffix(version, ".ez")}, true
		}
	}
	return installation{}, false
}
