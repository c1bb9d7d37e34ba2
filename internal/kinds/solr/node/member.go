package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/solr"
	"github.com/belay-run/belay/internal/kinds/solr/topology"
)

// What a member has under its volume, beside what package solr names.
const (
	dataFolder = "data"
	logsFolder = "logs"
	// tmpFolder is among the few that Solr's security policy lets it read.
	tmpFolder = solr.RunFolder + "/tmp"
	// waitFile says what the start waits for, while it does.
	waitFile = solr.RunFolder + "/waiting"
	// wasReadyFile exists once this run has been ready.
	wasReadyFile = solr.RunFolder + "/back"
)

// member is what a cell tells its commands.
type member struct {
	options
	self          model.Peer
	roster        model.Roster
	files, volume string
}

func readMember() (*member, error) {
	index, indexErr := strconv.ParseInt(os.Getenv("BELAY_INDEX"), 10, 32)
	port, portErr := strconv.ParseUint(os.Getenv("PORT"), 10, 16)
	m := &member{
		self: model.Peer{
			Index:   int32(index),
			Address: os.Getenv("BELAY_ADDRESS"),
			IP:      os.Getenv("BELAY_IP"),
			Port:    int32(port),
		},
		files:  os.Getenv("BELAY_FILES"),
		volume: os.Getenv("BELAY_VOLUME"),
	}
	if indexErr != nil || portErr != nil || m.self.Address == "" || m.files == "" || m.volume == "" {
		return nil, errors.New("this command is for a member of a " + solr.Kind.Name +
			"; run Solr's own tools with `belay exec`")
	}
	return m, m.readRoster()
}

func (m *member) readRoster() error {
	roster, err := membercmd.ReadRoster(m.files)
	if err == nil {
		m.roster = roster
	}
	return err
}

func (m *member) path(name string) string { return filepath.Join(m.volume, name) }

func (m *member) name() string { return topology.NodeName(m.self.Address) }

func (m *member) others() []model.Peer {
	return slices.DeleteFunc(slices.Clone(m.roster.Members), func(p model.Peer) bool { return p.Index == m.self.Index })
}

// remainingNodes names the nodes among some that no scale-down is about to remove.
func (m *member) remainingNodes(peers []model.Peer) (names []string) {
	for _, p := range peers {
		if p.Index < m.roster.Instances {
			names = append(names, topology.NodeName(p.Address))
		}
	}
	return names
}

// directAddress is where a member listens. It needs no name resolved and no proxy.
func directAddress(p model.Peer) string { return net.JoinHostPort(p.IP, strconv.Itoa(int(p.Port))) }

func host(p model.Peer) string {
	name, _, _ := net.SplitHostPort(p.Address)
	return name
}

func isDue(p model.Peer) bool {
	return slices.Contains(strings.Fields(os.Getenv("BELAY_DUE")), strconv.Itoa(int(p.Index)))
}

// checkAllPlaced fails until every member of an app has its addresses.
func checkAllPlaced(r *model.Roster) error {
	if len(r.Members) < int(r.Instances) || r.Instances == 0 {
		return fmt.Errorf("waiting for each member of %s to be placed; `belay status %[1]s` says why one is not", r.App)
	}
	return nil
}

// makeRunFolder replaces the run folder with an empty one, and makes sure that the data folder exists.
func (m *member) makeRunFolder() error {
	err := os.RemoveAll(m.path(solr.RunFolder))
	for _, folder := range []string{tmpFolder, dataFolder} {
		err = errors.Join(err, os.MkdirAll(m.path(folder), 0o700))
	}
	return err
}

// await tries a step of the start until it succeeds. Until then the log and the probe say what it waits for.
func (m *member) await(ctx context.Context, step func() error) error {
	var reported string
	err := poll(ctx, 500*time.Millisecond, func() error {
		err := m.readRoster()
		if err == nil {
			err = step()
		}
		if err != nil && err.Error() != reported {
			reported = err.Error()
			fmt.Fprintln(os.Stderr, reported)
			_ = replaceFile(m.path(waitFile), reported) // Without it, the probe only gives a vaguer reason.
		}
		return err
	})
	return errors.Join(err, os.RemoveAll(m.path(waitFile)))
}

// checkNotWaiting fails while the start is waiting, and says for what.
func (m *member) checkNotWaiting() error {
	if text, err := os.ReadFile(m.path(waitFile)); err == nil {
		return errors.New(string(text))
	}
	return nil
}

// replaceFile writes a file atomically, so that no reader sees a part of it.
func replaceFile(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
