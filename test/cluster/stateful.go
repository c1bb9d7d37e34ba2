package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/belay-run/belay/test/member/witness"
)

// StatefulApp is a manifest for the test member.
type StatefulApp struct {
	Kind string `json:"kind"`
	App
	Files         map[string]MemberFile `json:"files"`
	ExposeMembers string                `json:"expose_members,omitzero"`
	Hooks         map[string]Hook       `json:"hooks,omitzero"`
	StopOrder     []string              `json:"stop_order,omitzero"`
	MayStop       []string              `json:"may_stop,omitzero"`
	BeforeRemove  []string              `json:"before_remove,omitzero"`
	BeforeStop    []string              `json:"before_stop,omitzero"`
}

// MemberFile is one of its `files`.
type MemberFile struct {
	Content  string `json:"content"`
	OnChange string `json:"on_change,omitzero"`
}

// Hook is one of its `hooks`.
type Hook struct {
	Command []string `json:"command"`
	RunOn   string   `json:"run_on,omitzero"`
	After   string   `json:"after,omitzero"`
	Timeout string   `json:"timeout,omitzero"`
}

// Ctl is the command line of one of the test member's hooks or guards.
func Ctl(args ...string) []string {
	return append([]string{filepath.Join(os.Getenv(runVariable), "member"), "ctl"}, args...)
}

// StatefulApp returns a manifest with the route NAME.test, all three guards and a hook for the plugins. Both
// files say "1". A member must reach a quorum of members to be ready. When the test ends, it fails if the
// app's journal shows a broken rule.
func (c *Cluster) StatefulApp(name string, instances, quorum int) StatefulApp {
	c.t.Cleanup(func() {
		if found := breaches(c.Witnessed(name)); len(found) > 0 {
			c.t.Errorf("the journal shows %d breaches:\n%s", len(found), strings.Join(found[:min(len(found), 5)], "\n"))
		}
		if c.t.Failed() {
			c.t.Logf("the story of %s: %q", name, Story(c.Witnessed(name)))
		}
	})
	// Members that are not root could not make this lock.
	hooks := filepath.Join(c.Dir, "hooks."+name)
	c.must(errors.Join(os.WriteFile(hooks, nil, 0o666), os.Chmod(hooks, 0o666)))
	app := c.App(name, instances).With(witness.Quorum, strconv.Itoa(quorum))
	app.Command, app.Ready = Ctl()[:1], Probe{HTTP: "/ready", Every: "200ms", Timeout: "30s"}
	return StatefulApp{
		Kind: "StatefulApp", App: app,
		Files: map[string]MemberFile{
			witness.Conf:    {Content: "1"},
			witness.Plugins: {Content: "1", OnChange: witness.SetPlugins},
		},
		MayStop: Ctl(witness.MayStop), BeforeRemove: Ctl(witness.BeforeRemove), BeforeStop: Ctl(witness.BeforeStop),
		Hooks: map[string]Hook{witness.SetPlugins: {Command: Ctl(witness.SetPlugins), RunOn: "each"}},
	}
}

// WithFile returns the manifest with a file's content changed.
func (a StatefulApp) WithFile(name, content string) StatefulApp {
	a.Files = maps.Clone(a.Files)
	a.Files[name] = MemberFile{Content: content, OnChange: a.Files[name].OnChange}
	return a
}

// WithHook returns the manifest with a hook that runs on one member after an occasion.
func (a StatefulApp) WithHook(name, after string) StatefulApp {
	a.Hooks = maps.Clone(a.Hooks)
	a.Hooks[name] = Hook{Command: Ctl(name), RunOn: "one", After: after}
	return a
}

// Deploy begins `belay apply`.
func (c *Cluster) Deploy(app StatefulApp, flags ...string) *Command {
	c.t.Helper()
	document, err := json.Marshal(app)
	c.must(err)
	return c.Start(append([]string{"apply", "-f", c.writeFile("manifest-*.yaml", string(document))}, flags...)...)
}

// Ask has a member itself say how it is.
func (c *Cluster) Ask(member Instance) witness.State {
	c.t.Helper()
	state, err := Call[witness.State](&http.Transport{DisableKeepAlives: true}, http.MethodGet,
		"http://"+member.Address+"/state", nil)
	if err != nil || state.Instance != member.ID {
		c.t.Fatalf("asking %+v: got the error %v and an answer from %q", member, err, state.Instance)
	}
	return state
}

// AwaitMesh waits until each of these members reaches each at the address that it advertises.
func (c *Cluster) AwaitMesh(members ...Instance) {
	c.t.Helper()
	for _, to := range members {
		c.AwaitReach(c.Ask(to).Address, to, members...)
	}
}

// AwaitReach waits until members reach another at an address.
func (c *Cluster) AwaitReach(address string, to Instance, members ...Instance) {
	c.t.Helper()
	for _, from := range members {
		c.Await(func() error {
			if reaches := c.Ask(from).Reaches; reaches[address] != to.ID {
				return fmt.Errorf("%s/%d does not reach %s at %s, only %v",
					from.App, from.Index, to.ID, address, reaches)
			}
			return nil
		})
	}
}

// Endpoint is a line of `belay endpoints`.
type Endpoint struct {
	App, Kind, Name, Address string
	Wanted                   bool
	UsedBy                   []string `json:"used_by"`
}

// Volume is a line of `belay volume ls`.
type Volume struct {
	ID, App, Cell, State string
	Index                int
}
