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
	// mendEvery is how often a member's files are checked for hand edits.
	mendEvery = 2 * time.Second
	maxAbout  = 200
)

// membership is the part of a note that only a member has.
type membership struct {
	Volume  string `json:"volume"`
	Home    home   `json:"home"`
	StandIn bool   `json:"stand_in,omitzero"`
	About   string `json:"about,omitempty"`
}

// acquireVolume gives a member its volume until it ends.
func (in *instance) acquireVolume(s *startup) error {
	a, m := in.agent, s.assignment.GetMember()
	access := in.runner.access(s.note.Setting.User)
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
	err := cmp.Or(jsonfile.Write(h.rendering(), set), os.WriteFile(h.about(), nil, 0o600),
		os.Lchown(h.about(), uid, gid))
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
	return clip(strings.TrimSpace(string(line)), maxAbout)
}

// upkeep keeps a running member's files current, and as they were rendered.
type upkeep struct {
	*instance
	note  note
	home  home
	files files.Set
	// placed has the paths that may have been written, also by a write that failed.
	placed []string
	// spec and roster are the last that the files have followed.
	spec   *model.Spec
	roster *apiv1.Roster
	// trouble is why the files are not as they should be.
	trouble error
}

func (in *instance) newUpkeep(n note, adopted bool) *upkeep {
	u := &upkeep{instance: in, note: n, home: n.Member.Home}
	if err := jsonfile.Read(u.home.rendering(), &u.files); err != nil {
		u.files = files.Set{}
		in.log.Error("cannot read the copy of a member's files, so only its live ones are put back until it restarts",
			"error", err)
	}
	u.placed = slices.Collect(maps.Keys(u.files))
	if adopted {
		if err := in.agent.binary.Link(u.home.binary()); err != nil {
			in.log.Warn("a member's BELAY_BINARY stays that of an earlier agent", "error", err)
		}
	}
	return u
}

// follow brings the files up to date if the spec or the roster has changed.
func (u *upkeep) follow(o order) {
	if o.spec != u.spec || o.roster != u.roster {
		u.check(o)
	}
}

// check brings the files up to date, and puts back any that were changed by hand.
func (u *upkeep) check(o order) {
	u.spec = o.spec
	u.roster = o.roster
	next := u.files
	var unrendered error
	if o.spec != nil && o.wanted() {
		variables := maps.Clone(u.note.Variables)
		variables["BELAY_REVISION"] = strconv.Itoa(int(o.assignment.GetRevision()))
		next, unrendered = next.WithLiveFiles(o.spec, variables, o.secrets)
	}
	if o.roster != nil {
		next = next.WithRoster(u.runner.localRoster(o.roster), u.agent.IP)
	}
	err := errors.Join(unrendered, u.agent.withDisk(func() error { return u.write(next) }))
	if err == nil {
		u.trouble = nil
		return
	}
	err = fmt.Errorf("cannot write the member's files: %w", err)
	if u.trouble == nil || u.trouble.Error() != err.Error() {
		u.log.Error("a member's files are not as they should be; trying again", "error", err)
	}
	u.trouble = err
}

func (u *upkeep) write(next files.Set) error {
	gone := slices.DeleteFunc(u.placed, func(path string) bool {
		_, stays := next[path]
		return stays
	})
	u.placed = slices.AppendSeq(gone, maps.Keys(next))
	changed, err := files.Sync(u.home.files(), next, gone, u.runner.access(u.note.Setting.User))
	if hosts := next[model.HostsFile]; err == nil && !hosts.Equal(u.files[model.HostsFile]) {
		err = u.runner.setHosts(u.note, hosts.Content)
	}
	if err != nil {
		return err
	}
	for _, path := range changed {
		if next[path].Equal(u.files[path]) && (path == "." || u.files.Has(path)) {
			u.log.Warn("put back a member's file, which had been changed by hand", "file", path)
		}
	}
	// The copy comes last. If the agent dies before that, the next one still sees that these files have changed.
	if !maps.EqualFunc(next, u.files, files.File.Equal) {
		if err := jsonfile.Write(u.home.rendering(), next); err != nil {
			return err
		}
	}
	u.files = next
	u.placed = u.placed[len(gone):]
	return nil
}
