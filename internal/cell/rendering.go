package cell

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// rendering is what a member's files must hold, by path. Its methods are pure.
type rendering map[string]renderedFile

type renderedFile struct {
	Content []byte `json:"content"`
	// Template is the digest of what a live file was rendered from, and is empty for any other.
	Template string `json:"template,omitempty"`
}

func (f renderedFile) equal(other renderedFile) bool {
	return f.Template == other.Template && bytes.Equal(f.Content, other.Content)
}

func render(spec *model.Spec, values map[string]string) rendering {
	r, live := rendering{}, spec.LiveFiles()
	for path, file := range spec.GetFiles() {
		r[path] = renderedFile{Content: []byte(model.Expand(file.GetContent(), values)), Template: live[path]}
	}
	return r
}

// has reports whether a path is one of the files, or a folder on the way to one.
func (r rendering) has(path string) bool {
	for name := range r {
		if name == path || strings.HasPrefix(name, path+"/") {
			return true
		}
	}
	return false
}

// withLiveFiles renders only those whose templates differ, since only for them does a hook follow.
func (r rendering) withLiveFiles(
	spec *model.Spec, variables map[string]string, secrets map[string][]byte,
) (rendering, error) {
	next := maps.Clone(r)
	maps.DeleteFunc(next, func(path string, file renderedFile) bool {
		return file.Template != "" && spec.GetFiles()[path] == nil
	})
	for path, digest := range spec.LiveFiles() {
		if r[path].Template == digest {
			continue
		}
		template := spec.GetFiles()[path].GetContent()
		values, err := withSecrets(variables, model.SecretsIn(template), secrets)
		if err != nil {
			return r, err
		}
		next[path] = renderedFile{Content: []byte(model.Expand(template, values)), Template: digest}
	}
	return next, nil
}

func (r rendering) withRoster(roster *apiv1.Roster, cell netip.Addr) rendering {
	next := maps.Clone(r)
	next[model.HostsFile] = renderedFile{Content: hostsFile(roster, cell)}
	next[model.MembersFile] = renderedFile{Content: membersFile(roster)}
	return next
}

func withSecrets(variables map[string]string, names []string, secrets map[string][]byte) (map[string]string, error) {
	values := maps.Clone(variables)
	for _, name := range names {
		value, ok := secrets[name]
		if !ok {
			return nil, fmt.Errorf("the server did not give it the secret %s", name)
		}
		values[model.SecretPrefix+name] = string(value)
	}
	return values, nil
}
