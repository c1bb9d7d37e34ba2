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
	"github.com/belay-run/belay/internal/core/model"
)

const (
	// mendEvery is how often a member's files are checked for hand edits.
	mendEvery = 2 * time.Second
	maxAbout  = 200
)

// standIn only waits, whatever PATH its spec sets.
var standIn = &model.Command{Shell: "PATH=" + defaultPath + ":$PATH; exec sleep 2147483647"}

// membership is the part of a note that only a member has.
type membership struct {
	Volume  string `json:"volume"`
	Home    home   `json:"home"`
	StandIn bool   `json:"stand_in,omitzero"`
	About   string `json:"about,omitempty"`
}

func (a *agent) memberVariables(m *apiv1.Membership, home home, by access) map[string]string {
	return map[string]string{
		"BELAY_VOLUME":  a.folder.shelf().placeFor(m.GetVolume(), by),
		"BELAY_ADDRESS": m.GetAddress(),
		"BELAY_BINARY":  home.binary(),
		"BELAY_ABOUT":   home.about(),
		"BELAY_PATH":    cmp.Or(os.Getenv("PATH"), defaultPath),
	}
}

// takeVolume gives a member its volume until it ends.
func (in *instance) takeVolume(m *apiv1.Membership, by access) error {
	a, id := in.agent, m.GetVolume()
	if !safeName().MatchString(id) {
		return errors.New("this cell cannot read the ID of its volume; upgrade the cell")
	}
	l, err := a.volumes.claim(in.Source, id)
	if err == nil {
		isNew := !m.GetVolumeMade() && l == label{}
		l, err = a.folder.shelf().ready(id, l, label{App: in.App, Index: in.Index}, by, isNew)
		if l != (label{}) {
			a.volumes.made(id, l)
		}
		if err != nil {
			err = fmt.Errorf("cannot prepare its volume %s: %w", id, err)
		}
	}
	if errors.Is(err, errNoVolume) {
		return fmt.Errorf("its volume has gone from %s; put it back, or start afresh with `belay drain %s "+
			"--discard-volume %s/%d`",
			a.folder.shelf().placeFor(id, by), a.Name, in.App, in.Index)
	}
	return err
}

// furnishMember adds what a member has beyond any instance.
func (in *instance) furnishMember(o order, n note) error {
	if err := in.takeVolume(o.assignment.GetMember(), n.access()); err != nil {
		return err
	}
	home, files := n.Member.Home, render(o.spec, n.private).withRoster(in.agent.rosterFor(n, o.roster), in.agent.IP)
	_, err := home.mend(files, nil, n.access())
	uid, gid := ownerOf(n.Setting.User)
	err = cmp.Or(err, writeJSON(home.rendering(), files), os.WriteFile(home.about(), nil, 0o600),
		os.Lchown(home.about(), uid, gid))
	if err == nil && n.contained() {
		err = os.Chmod(home.about(), 0o666) //nolint:gosec // For any of the container's users, in a closed folder.
	}
	err = cmp.Or(err, in.agent.binary.lend(home.binary()))
	if err != nil {
		return fmt.Errorf("cannot write its files: %w", err)
	}
	return nil
}

func (h home) readAbout() string {
	root, err := os.OpenRoot(string(h))
	if err != nil {
		return ""
	}
	defer root.Close()
	text, _ := readRegular(root, filepath.Base(h.about()), maxAbout+1)
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return clip(strings.TrimSpace(string(line)), maxAbout)
}

// upkeep keeps a running member's files current, and as they were rendered.
type upkeep struct {
	*instance
	note   note
	home   home
	ticker *time.Ticker
	files  rendering
	// placed has the paths that may have been written, also by a write that failed.
	placed []string
	// spec and roster are the last that the files have followed.
	spec   *model.Spec
	roster *apiv1.Roster
	// trouble is why the files are not as they should be.
	trouble error
}

func (in *instance) newUpkeep(n note, adopted bool) *upkeep {
	u := &upkeep{instance: in, note: n, home: n.Member.Home, ticker: time.NewTicker(mendEvery)}
	if err := readJSON(u.home.rendering(), &u.files); err != nil {
		u.files = rendering{}
		in.log.Error("cannot read the copy of a member's files, so only its live ones are put back until it restarts",
			"error", err)
	}
	u.placed = slices.Collect(maps.Keys(u.files))
	if adopted {
		if err := in.agent.binary.lend(u.home.binary()); err != nil {
			in.log.Warn("a member's BELAY_BINARY stays that of an earlier agent", "error", err)
		}
	}
	return u
}

// follow brings the files up to an order that has news for them.
func (u *upkeep) follow(o order) {
	if o.spec != u.spec || o.roster != u.roster {
		u.check(o)
	}
}

// check brings the files up to an order, and puts back any that were changed by hand.
func (u *upkeep) check(o order) {
	u.spec, u.roster = o.spec, o.roster
	next, unrendered := u.files, error(nil)
	if o.spec != nil && o.wanted() {
		variables := maps.Clone(u.note.Variables)
		variables["BELAY_REVISION"] = strconv.Itoa(int(o.assignment.GetRevision()))
		next, unrendered = next.withLiveFiles(o.spec, variables, o.secrets)
	}
	if o.roster != nil {
		next = next.withRoster(u.agent.rosterFor(u.note, o.roster), u.agent.IP)
	}
	var unwritten error
	u.agent.withDisk(func() { unwritten = u.write(next) })
	err := errors.Join(unrendered, unwritten)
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

func (u *upkeep) write(next rendering) error {
	gone := slices.DeleteFunc(u.placed, func(path string) bool {
		_, stays := next[path]
		return stays
	})
	u.placed = slices.AppendSeq(gone, maps.Keys(next))
	mended, err := u.home.mend(next, gone, u.note.access())
	if hosts := next[model.HostsFile]; err == nil && u.note.contained() && !hosts.equal(u.files[model.HostsFile]) {
		err = u.note.writeHosts(hosts.Content)
	}
	if err != nil {
		return err
	}
	for _, path := range mended {
		if next[path].equal(u.files[path]) && (path == "." || u.files.has(path)) {
			u.log.Warn("put back a member's file, which had been changed by hand", "file", path)
		}
	}
	// The copy comes last, so that what a dying agent leaves undone still differs from it.
	if !maps.EqualFunc(next, u.files, renderedFile.equal) {
		if err := writeJSON(u.home.rendering(), next); err != nil {
			return err
		}
	}
	u.files, u.placed = next, u.placed[len(gone):]
	return nil
}
