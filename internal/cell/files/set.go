package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// Set is what an instance's files must hold, by path. Its methods are pure.
type Set map[string]File

// File is the content of one file.
type File struct {
	Content []byte `json:"content"`
	// Template is the digest of what a live file was rendered from, and is empty for any other.
	Template string `json:"template,omitempty"`
}

// Equal reports whether two files have the same content and template.
func (f File) Equal(other File) bool {
	return f.Template == other.Template && bytes.Equal(f.Content, other.Content)
}

// Render fills in the variables of a spec's files.
func Render(spec *model.Spec, values map[string]string) Set {
	s := Set{}
	live := spec.LiveFiles()
	for path, file := range spec.GetFiles() {
		s[path] = File{Content: []byte(model.Expand(file.GetContent(), values)), Template: live[path]}
	}
	return s
}

// Has reports whether a path is one of the files, or a folder on the way to one.
func (s Set) Has(path string) bool {
	for name := range s {
		if name == path || strings.HasPrefix(name, path+"/") {
			return true
		}
	}
	return false
}

// WithLiveFiles takes the live files of a newer spec. It renders only those whose templates differ, since a hook
// tells the member only of those.
func (s Set) WithLiveFiles(
	spec *model.Spec, variables map[string]string, secrets map[string][]byte,
) (Set, error) {
	next := maps.Clone(s)
	maps.DeleteFunc(next, func(path string, file File) bool {
		return file.Template != "" && spec.GetFiles()[path] == nil
	})
	for path, digest := range spec.LiveFiles() {
		if s[path].Template == digest {
			continue
		}
		template := spec.GetFiles()[path].GetContent()
		values, err := WithSecrets(variables, model.SecretsIn(template), secrets)
		if err != nil {
			return s, err
		}
		next[path] = File{Content: []byte(model.Expand(template, values)), Template: digest}
	}
	return next, nil
}

// WithRoster adds the files that list an app's members. cell is the address of this cell.
func (s Set) WithRoster(roster *apiv1.Roster, cell netip.Addr) Set {
	next := maps.Clone(s)
	next[model.HostsFile] = File{Content: Hosts(roster, cell)}
	next[model.MembersFile] = File{Content: membersFile(roster)}
	return next
}

// WithSecrets returns variables with the named secrets added.
func WithSecrets(variables map[string]string, names []string, secrets map[string][]byte) (map[string]string, error) {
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

// Hosts is a hosts file that resolves the members' names for a process on the cell that has this IP.
func Hosts(roster *apiv1.Roster, cell netip.Addr) []byte {
	text := []byte("127.0.0.1 localhost\n")
	for _, peer := range slices.Concat(roster.GetPeers(), roster.GetCompanion().GetPeers()) {
		for _, name := range slices.Sorted(slices.Values(peer.GetDirectNames())) {
			if peer.GetIp() != "" {
				text = fmt.Appendln(text, peer.GetIp(), name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(peer.GetProxiedNames())) {
			text = fmt.Appendln(text, model.ProxyIP(cell), name)
		}
	}
	return text
}

func membersFile(roster *apiv1.Roster) []byte {
	//nolint:errchkjson // Strings and integers always encode.
	text, _ := json.MarshalIndent(listMembers(roster), "", "  ")
	return append(text, '\n')
}

func listMembers(roster *apiv1.Roster) *model.Roster {
	list := &model.Roster{App: roster.GetApp(), Instances: roster.GetInstances(), Members: []model.Peer{}}
	for _, peer := range roster.GetPeers() {
		extra := map[string]int32{}
		maps.Copy(extra, peer.GetPorts())
		delete(extra, "")
		list.Members = append(list.Members, model.Peer{
			Index:      peer.GetIndex(),
			Address:    peer.GetAddress(),
			IP:         peer.GetIp(),
			Port:       peer.GetPorts()[""],
			ExtraPorts: extra,
		})
	}
	if companion := roster.GetCompanion(); companion != nil {
		list.Companion = listMembers(companion)
	}
	return list
}
