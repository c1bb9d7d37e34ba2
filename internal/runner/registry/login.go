package registry

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/belay-run/belay/internal/model"
)

// Login is a user's name and password. With no name, the password is a token to refresh.
type Login struct{ Username, Password string }

// Logins are by the registry's host. The one under "" is for any.
type Logins map[string]Login

func (l Logins) at(host string) (Login, error) {
	if login, forAny := l[""]; forAny || len(l) == 0 {
		return login, nil
	}
	for _, key := range slices.Sorted(maps.Keys(l)) {
		if canonical(key) == canonical(host) {
			return l[key], nil
		}
	}
	return Login{}, fmt.Errorf("the pull_secret has no credentials for %s", host)
}

// canonical gives one name to the ways in which `docker login` writes a registry.
func canonical(key string) string {
	if _, rest, hasScheme := strings.Cut(key, "://"); hasScheme {
		key = rest
	}
	host, _, _ := strings.Cut(strings.ToLower(key), "/")
	host, _ = docker.DefaultHost(host)
	if short, old := strings.CutPrefix(host, "index."); old {
		if usual, _ := docker.DefaultHost(short); usual != short {
			return usual
		}
	}
	return host
}

// LoginsOf gives the logins for an image: those in secret, which is the value of its pull_secret, or else its own.
func LoginsOf(image *model.Image, secret []byte) (Logins, error) {
	if image.GetPullSecret() == "" {
		return Logins{"": {image.GetUsername(), image.GetPassword()}}, nil
	}
	logins, err := ParseLogins(secret)
	if err != nil {
		return nil, fmt.Errorf("cannot use the secret %s as its pull_secret: %w", image.GetPullSecret(), err)
	}
	return logins, nil
}

// ParseLogins reads a secret that is USER:PASSWORD, or a Docker config.json. Its errors quote none of it.
func ParseLogins(secret []byte) (Logins, error) {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), secret)
	text := strings.TrimSpace(string(decoded))
	if !strings.HasPrefix(text, "{") {
		username, password, _ := strings.Cut(text, ":")
		if username == "" || password == "" {
			return nil, errors.New("it is neither USER:PASSWORD nor a Docker config.json")
		}
		return Logins{"": {username, password}}, nil
	}
	var file struct {
		Auths map[string]struct{ Auth, Username, Password, IdentityToken string }
	}
	if json.Unmarshal([]byte(text), &file) != nil {
		return nil, errors.New("it starts as a Docker config.json does, but is not valid as one")
	}
	logins := Logins{}
	for host, entry := range file.Auths {
		login := Login{entry.Username, entry.Password}
		if pair, err := base64.StdEncoding.DecodeString(entry.Auth); err == nil && len(pair) > 0 {
			login.Username, login.Password, _ = strings.Cut(string(pair), ":")
		}
		if entry.IdentityToken != "" {
			login = Login{Password: entry.IdentityToken}
		}
		if login.Password != "" && host != "" {
			logins[host] = login
		}
	}
	if len(logins) == 0 {
		return nil, errors.New("it is a Docker config.json with no password in it, as when a credential helper keeps them; write USER:PASSWORD")
	}
	return logins, nil
}
