package cell

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/volumes"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	// checkFilesEvery is how often a member's files are checked for hand edits.
	checkFilesEvery = 2 * time.Second
	maxAbout        = 200
)

// membership is the part of a saved state that only a member has.
type membership struct {
	Volume  string `json:"volume"`
	Home    home   `json:"home"`
	StandIn bool   `json:"stand_in,omitzero"`
	About   string `json:"about,omitempty"`
}

// acquireVolume gives a member its volume until it ends.
func (in *instance) acquireVolume(s *startup) error {
	a, m := in.agent, s.assignment.GetMember()
	access := in.runner.access(s.state.Setting.User)
	err := a.volumes.Acquire(in.Source, m, access)
	if errors.Is(err, volumes.ErrMissing) {
		return fmt.Errorf("its volume has gone from %s; put it back, "+
			"or start afresh with `belay drain %s --discard-volume %s/%d`",
			a.volumes.Path(m.GetVolume(), access), a.Name, in.App, in.Index)
	}
	return err
}

// writeMemberFiles adds what only a member's home has: a copy of its files, $BELAY_ABOUT and $BELAY_BINARY.
func (in *instance) writeMemberFiles(h home, set files.Set, by files.Access) error {
	uid, gid := by.User.IDs()
	err := cmp.Or(
		jsonfile.Write(h.renderedCopy(), set),
		os.WriteFile(h.about(), nil, 0o600),
		os.Lchown(h.about(), uid, gid),
	)
	if err == nil && by.Shared {
		err = os.Chmod(h.about(), 0o666) //nolint:gosec // For any of the container's users, in a closed folder.
	}
	return cmp.Or(err, in.agent.binary.Link(h.binary()))
}

func (h home) readAbout() string {
	root, err := os.OpenRoot(string(h))
	if err != nil {
		return ""
	}
	defer root.Close()
	text, _ := files.ReadRegular(root, filepath.Base(h.about()), maxAbout+1)
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return truncate(strings.TrimSpace(string(line)), maxAbout)
}

// fileSyncer keeps a running member's files current, and as they were rendered.
type fileSyncer struct {
	*instance
	state savedState
	home  home
	files files.Set
	// placed has the paths that may have been written, also by a write that failed.
	placed []string
	// spec and roster are the last that the files have followed.
	spec   *model.Spec
	roster *apiv1.Roster
	// lastError is why the files are not as they should be.
	lastError error
}

func (in *instance) newFileSyncer(state savedState) *fileSyncer {
	f := &fileSyncer{instance: in, state: state, home: state.Member.Home}
	if err := jsonfile.Read(f.home.renderedCopy(), &f.files); err != nil {
		f.files = files.Set{}
		in.log.Error("cannot read the copy of a member's files, so only its live ones are put back until it restarts",
			"error", err)
	}
	f.placed = slices.Collect(maps.Keys(f.files))
	if in.adopted {
		if err := in.agent.binary.Link(f.home.binary()); err != nil {
			in.log.Warn("a member's BELAY_BINARY stays that of an earlier agent", "error", err)
		}
	}
	return f
}

// follow brings the files up to date if the spec or the roster has changed.
func (f *fileSyncer) follow(d desiredState) {
	if d.spec != f.spec || d.roster != f.roster {
		f.check(d)
	}
}

// check brings the files up to date, and puts back any that were changed by hand.
func (f *fileSyncer) check(d desiredState) {
	f.spec = d.spec
	f.roster = d.roster
	next := f.files
	var unrendered error
	if d.spec != nil && d.wanted() {
		variables := maps.Clone(f.state.Variables)
		variables["BELAY_REVISION"] = strconv.Itoa(int(d.assignment.GetRevision()))
		next, unrendered = next.WithLiveFiles(d.spec, variables, d.secrets)
	}
	if d.roster != nil {
		next = next.WithRoster(f.runner.localRoster(d.roster), f.agent.IP)
	}
	err := errors.Join(unrendered, f.agent.withDisk(func() error { return f.write(next) }))
	if err == nil {
		f.lastError = nil
		return
	}
	err = fmt.Errorf("cannot write the member's files: %w", err)
	if f.lastError == nil || f.lastError.Error() != err.Error() {
		f.log.Error("a member's files are not as they should be; trying again", "error", err)
	}
	f.lastError = err
}

func (f *fileSyncer) write(next files.Set) error {
	gone := slices.DeleteFunc(f.placed, func(path string) bool {
		_, stays := next[path]
		return stays
	})
	f.placed = slices.AppendSeq(gone, maps.Keys(next))
	changed, err := files.Sync(f.home.files(), next, gone, f.runner.access(f.state.Setting.User))
	if hosts := next[model.HostsFile]; err == nil && !hosts.Equal(f.files[model.HostsFile]) {
		err = f.runner.setHosts(f.state, hosts.Content)
	}
	if err != nil {
		return err
	}
	for _, path := range changed {
		if next[path].Equal(f.files[path]) && (path == "." || f.files.Has(path)) {
			f.log.Warn("put back a member's file, which had been changed by hand", "file", path)
		}
	}
	// The copy comes last. If the agent dies before that, the next one still sees that these files have changed.
	if !maps.EqualFunc(next, f.files, files.File.Equal) {
		if err := jsonfile.Write(f.home.renderedCopy(), next); err != nil {
			return err
		}
	}
	f.files = next
	f.placed = f.placed[len(gone):]
	return nil
}
