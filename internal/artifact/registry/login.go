package registry

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/distribution/reference"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/textfile"
)

// Login is a user's name and password. With no name, the password is a token to refresh.
type Login struct{ Username, Password string }

// Logins are the credentials in a pull secret, or in the machine's Docker config.
type Logins struct {
	// passwords are by a registry's host, with or without a path. The one under "" is for any registry. An empty one
	// marks a registry whose password is in the store.
	passwords map[string]Login
	// helpers are by a registry's host. store is the helper for all other hosts.
	helpers map[string]string
	store   string
	// fromMachine says that no app has asked for these, so a public image must not depend on them.
	fromMachine bool
	// readError says why the machine's config is left out.
	readError error
}

// LoginsOf returns the logins for an image: those in secret, which is the value of its pull_secret, or else its own,
// or else the machine's.
func LoginsOf(image *model.Image, secret []byte) (Logins, error) {
	switch own := (Login{image.GetUsername(), image.GetPassword()}); {
	case image.GetPullSecret() != "":
		logins, err := ParseLogins(secret)
		if err != nil {
			return logins, fmt.Errorf("cannot use the secret %s as its pull_secret: %w", image.GetPullSecret(), err)
		}
		return logins, nil
	case own != Login{}:
		return Logins{passwords: map[string]Login{"": own}}, nil
	default:
		return machineLogins(), nil
	}
}

// machineLogins reads the file that `docker login` would write for the daemon's user.
func machineLogins() Logins {
	dir := os.Getenv("DOCKER_CONFIG")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return Logins{fromMachine: true}
		}
		dir = filepath.Join(home, ".docker")
	}
	path := filepath.Join(dir, "config.json")
	var logins Logins
	data, err := textfile.Read(path)
	if err == nil {
		logins, err = parseConfig(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logins.readError = fmt.Errorf("cannot use the credentials in %s: %w", path, err)
	}
	logins.fromMachine = true
	return logins
}

// ParseLogins reads a secret that is USER:PASSWORD, or a Docker config.json. Its errors quote none of it.
func ParseLogins(secret []byte) (Logins, error) {
	decoded, _ := textfile.Decode(secret) // What cannot be decoded is refused below.
	text := strings.TrimSpace(string(decoded))
	if !strings.HasPrefix(text, "{") {
		// Taken for USER:PASSWORD, it would send every registry's credentials to this image's.
		if strings.Contains(text, `"auths"`) {
			return Logins{}, errors.New(`it is a Docker config.json with text before its first "{"; remove that text`)
		}
		username, password, _ := strings.Cut(text, ":")
		if username == "" || password == "" {
			return Logins{}, errors.New("it is neither USER:PASSWORD nor a Docker config.json")
		}
		return Logins{passwords: map[string]Login{"": {username, password}}}, nil
	}
	logins, err := parseConfig([]byte(text))
	switch {
	case err != nil:
		return logins, errors.New("it starts as a Docker config.json does, but is not valid as one")
	case !logins.hasPassword() && len(logins.helpers) == 0 && logins.store == "":
		return logins, errors.New("it is a Docker config.json with neither a password nor a credential helper; " +
			"write USER:PASSWORD")
	}
	return logins, nil
}

func parseConfig(data []byte) (Logins, error) {
	var file struct {
		Auths       map[string]struct{ Auth, Username, Password, IdentityToken string }
		CredHelpers map[string]string
		CredsStore  string
	}
	if json.Unmarshal(data, &file) != nil {
		return Logins{}, errors.New("it is not valid as a Docker config.json")
	}
	logins := Logins{passwords: map[string]Login{}, helpers: file.CredHelpers, store: file.CredsStore}
	for key, entry := range file.Auths {
		login := Login{entry.Username, entry.Password}
		if pair, err := base64.StdEncoding.DecodeString(entry.Auth); err == nil && len(pair) > 0 {
			login.Username, login.Password, _ = strings.Cut(string(pair), ":")
		}
		if entry.IdentityToken != "" {
			login = Login{Password: entry.IdentityToken}
		}
		if key != "" {
			logins.passwords[key] = login
		}
	}
	return logins, nil
}

func (l Logins) hasPassword() bool {
	for _, login := range l.passwords {
		if login.Password != "" {
			return true
		}
	}
	return false
}

// password finds the one for an image whose key has the longest path. Docker ignores paths, so a key with another
// path in the same registry is the last resort. fits is false for that.
func (l Logins) password(image reference.Named) (best Login, fits bool) {
	if login, forAny := l.passwords[""]; forAny {
		return login, true
	}
	longest := -1
	for _, key := range slices.Sorted(maps.Keys(l.passwords)) {
		login := l.passwords[key]
		path := pathOf(key)
		switch {
		case login.Password == "" || hostOf(key) != hostOf(reference.Domain(image)):
		case len(path) > longest && strings.HasPrefix(reference.Path(image)+"/", path):
			best = login
			longest = len(path)
		case best == Login{}:
			best = login
		}
	}
	return best, longest >= 0
}

// helper names the credential helper for a registry, if there is one.
func (l Logins) helper(host string) string {
	same := func(key string) bool { return hostOf(key) == hostOf(host) }
	keys := slices.Sorted(maps.Keys(l.helpers))
	if at := slices.IndexFunc(keys, same); at >= 0 {
		return l.helpers[keys[at]]
	}
	// A secret with the passwords of other registries was copied from a machine, and its store was left behind.
	if !l.fromMachine && l.hasPassword() && !slices.ContainsFunc(slices.Collect(maps.Keys(l.passwords)), same) {
		return ""
	}
	return l.store
}

// hostOf gives one name to the ways in which `docker login` writes a registry.
func hostOf(key string) string {
	host, _ := splitKey(key)
	host, _ = docker.DefaultHost(host)
	if short, old := strings.CutPrefix(host, "index."); old {
		if usual, _ := docker.DefaultHost(short); usual != short {
			return usual
		}
	}
	return host
}

// pathOf is empty for a key that stands for a whole registry, and otherwise ends with a slash.
func pathOf(key string) string {
	_, path := splitKey(key)
	path = strings.TrimLeft(strings.TrimRight(path, "/")+"/", "/")
	for _, version := range []string{"v1/", "v2/"} { // They are part of the API's URL.
		path = strings.TrimPrefix(path, version)
	}
	return path
}

// splitKey drops a key's scheme, and returns the rest in lower case.
func splitKey(key string) (host, path string) {
	if _, rest, hasScheme := strings.Cut(key, "://"); hasScheme {
		key = rest
	}
	host, path, _ = strings.Cut(strings.ToLower(key), "/")
	return host, path
}
