package keeper

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/platform/wait"
)

// session is an agent's connection. An agent that does not read costs one unsent record per instance.
type session struct {
	conn   *net.UnixConn
	unsent map[string]Record // Guarded by keeper.mu.
	wake   chan struct{}
	// handled is closed once its last request has been handled.
	handled chan struct{}
}

func (k *keeper) accept() {
	for {
		conn, err := k.listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // Out of descriptors, until something ends.
			<-time.After(100 * time.Millisecond)
		case !k.runBusy(func() { k.serveConn(conn) }):
			_ = conn.Close()
		}
	}
}

func (k *keeper) serveConn(conn *net.UnixConn) {
	defer conn.Close()
	purpose, control := make([]byte, 1), make([]byte, unix.CmsgSpace(3*4))
	n, controlSize, _, _, err := conn.ReadMsgUnix(purpose, control)
	if err != nil || n == 0 {
		return
	}
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "stdio"))
		}
	}
	if purpose[0] == forCommand && len(files) == 3 {
		k.runCommand(conn, [3]*os.File(files))
		return
	}
	process.CloseAll(files...)
	if purpose[0] == forSession {
		k.runSession(conn)
	}
}

func (k *keeper) publish(record Record) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.session; s != nil {
		s.unsent[record.Instance] = record
		wait.Poke(s.wake)
	}
}

func (k *keeper) runSession(conn *net.UnixConn) {
	s := &session{conn: conn, unsent: map[string]Record{}, wake: make(chan struct{}, 1), handled: make(chan struct{})}
	k.mu.Lock()
	last := k.session
	k.session = s
	k.mu.Unlock()
	if last != nil {
		_ = last.conn.CloseRead() // What it has already sent is still read.
		<-last.handled
	}

	var sender sync.WaitGroup
	all := k.allRecords()
	sender.Go(func() { k.send(s, all) })
	for requests := json.NewDecoder(conn); ; {
		var r request
		if requests.Decode(&r) != nil {
			break
		}
		k.handle(r)
	}
	close(s.handled)
	_ = conn.Close()
	sender.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.session == s {
		k.session = nil
	}
}

// allRecords waits for spawns that an earlier agent asked for, so that the new one misses none.
func (k *keeper) allRecords() (records []Record) {
	for _, in := range k.allInstances() {
		records = append(records, in.getRecord())
	}
	return records
}

func (k *keeper) handle(r request) {
	if r.Policy != nil {
		if in := k.instance(r.Policy.Instance); in != nil {
			in.setStopTimeout(r.Policy.StopTimeout)
		}
	}
	switch {
	case r.Start != nil:
		k.start(*r.Start)
	case r.Stop != "":
		if in := k.instance(r.Stop); in != nil {
			in.stop("")
		}
	case r.Forget != "":
		if in := k.instance(r.Forget); in != nil {
			in.forget()
		}
	case r.Interrupt:
		k.interrupt("belay was interrupted")
	}
}

func (k *keeper) send(s *session, all []Record) {
	events := json.NewEncoder(s.conn)
	next := event{Welcome: &welcome{Version: protocolVersion, Keeper: k.self}, Records: all}
	for events.Encode(next) == nil {
		select {
		case <-s.wake:
		case <-s.handled:
			return
		}
		k.mu.Lock()
		next = event{Records: slices.Collect(maps.Values(s.unsent))}
		clear(s.unsent)
		k.mu.Unlock()
	}
}

// runCommand runs a probe or a user's command, for no longer than its connection lasts.
func (k *keeper) runCommand(conn *net.UnixConn, stdio [3]*os.File) {
	var r Exec
	var tree *process.Tree
	err := json.NewDecoder(conn).Decode(&r)
	if err == nil {
		tree, err = k.reaper.Start(r.Command, process.Options{
			Tag:            cmp.Or(r.Tag, process.NewTag()),
			Stdio:          stdio,
			Terminal:       r.Terminal,
			KillWithParent: true,
		})
	}
	process.CloseAll(stdio[:]...)
	outcomes := json.NewEncoder(conn)
	if err != nil {
		_ = outcomes.Encode(outcome{Failure: err.Error()})
		return
	}
	_ = outcomes.Encode(outcome{Started: &tree.Root})

	stops := make(chan process.Stop, 1)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		_, _ = io.Copy(io.Discard, conn)
		stops <- process.Stop{}
	})
	_ = outcomes.Encode(outcome{Exit: tree.Wait(stops)})
	_ = conn.Close()
	watcher.Wait()
}
