package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/belay-run/belay/internal/platform/textfile"
)

// ConfigFile is the name under which a server writes a Config into its data folder.
const ConfigFile = "client.yaml"

// Config is what it takes to call a cluster.
type Config struct {
	Addresses []string `yaml:"addresses"`
	// CA is the authority's certificate in PEM, for clients such as curl. A token carries its fingerprint.
	CA    string `yaml:"ca,omitempty"`
	Token string `yaml:"token"`
}

// DefaultDataDir is belay's folder under the XDG state folder.
func DefaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "belay"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no default data folder: %w", err)
	}
	return filepath.Join(home, ".local", "state", "belay"), nil
}

// packagedDir holds the data folders of the package's services.
const packagedDir = "/var/lib/belay"

// ErrNoConfig says that nothing names a server, as on a machine where none has run.
var ErrNoConfig = errors.New("start `belay up`, or set BELAY_CONFIG to a server's " + ConfigFile)

// FindConfig reads the file that BELAY_CONFIG names, or else the one in the default data folder, or else that of
// the package's service.
func FindConfig() (Config, error) {
	config, _, err := LocateConfig()
	return config, err
}

// LocateConfig is FindConfig with the file's path, which it returns even if the file cannot be read. With
// ErrNoConfig that is where `belay up` would write one.
func LocateConfig() (_ Config, path string, _ error) { return locateConfig(packagedDir) }

func locateConfig(packaged string) (_ Config, path string, _ error) {
	path = os.Getenv("BELAY_CONFIG")
	if path != "" {
		config, err := ReadConfig(path)
		if err != nil {
			err = fmt.Errorf("BELAY_CONFIG: %w", err)
		}
		return config, path, err
	}
	dir, notFound := DefaultDataDir()
	if notFound == nil {
		path = filepath.Join(dir, ConfigFile)
		if config, err := ReadConfig(path); !errors.Is(err, fs.ErrNotExist) {
			return config, path, err
		}
		notFound = fmt.Errorf("there is no %s", path)
	}
	servicePath := newestConfig(filepath.Join(packaged, "up"), filepath.Join(packaged, "server"))
	if servicePath == "" {
		return Config{}, path, fmt.Errorf("%w: %w", notFound, ErrNoConfig)
	}
	config, err := ReadConfig(servicePath)
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("only root may read %s: use sudo, "+
			"or set BELAY_CONFIG to a file from `sudo belay token create --role admin --config`", servicePath)
	}
	return config, servicePath, err
}

// newestConfig finds the file of the server that started last, since each start writes it anew. It may find none.
func newestConfig(dirs ...string) (newest string) {
	var written time.Time
	for _, dir := range dirs {
		path := filepath.Join(dir, ConfigFile)
		if info, err := os.Stat(path); err == nil && info.ModTime().After(written) {
			newest = path
			written = info.ModTime()
		}
	}
	return newest
}

// ReadConfig reads a client.yaml, also as an editor on Windows saves it.
func ReadConfig(path string) (Config, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return Config{}, err
	}
	var config Config
	if err := yaml.Unmarshal(data, &config); err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	if len(config.Addresses) == 0 || config.Token == "" {
		return Config{}, fmt.Errorf("%s needs `addresses` and `token`; copy the %s from a server's data folder",
			path, ConfigFile)
	}
	return config, nil
}

// Marshal returns the text of a client.yaml.
func (c Config) Marshal() ([]byte, error) { return yaml.Marshal(c) }
