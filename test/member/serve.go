package main

import (
	"crypto/sha256"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/member/witness"
)

type member struct {
	self

	mu    sync.Mutex
	state witness.State
	// heard counts the members that it has just reached, with itself.
	heard  int
	probed bool
}

func (s self) serve() {
	sigterm := make(chan os.Signal, 1)
	signal.Notify(sigterm, syscall.SIGTERM)
	s.record(journal.Entry{Kind: journal.Started})
	volume, boots := s.openVolume()
	defer volume.Close()
	m := &member{self: s, state: witness.State{
		App:      s.app,
		Instance: s.instance,
		Index:    s.index,
		Address:  s.address,
		Files:    os.Getenv("BELAY_FILES"),
		Volume:   os.Getenv("BELAY_VOLUME"),
		Conf:     s.file(witness.Conf),
		Plugins:  s.file(witness.Plugins),
		Boots:    boots,
	}}
	go m.run()

	<-sigterm
	s.record(journal.Entry{Kind: journal.Sigterm})
	s.checkNoHookRuns("it got SIGTERM")
	exitAfter, _ := time.ParseDuration(os.Getenv(steer.ExitAfter))
	time.Sleep(exitAfter)
	s.record(journal.Entry{Kind: journal.Exiting})
}

func (m *member) run() {
	if m.state.Conf == witness.BadConf {
		log.Fatal(witness.BadWords)
	}
	if m.on(steer.Crash) {
		log.Print(steer.CrashWords)
		os.Exit(steer.CrashCode)
	}
	m.awaitOff(steer.Stall)
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("BELAY_IP"), os.Getenv("PORT")))
	must(err)
	m.tell(witness.Listening, witness.Detail{Address: m.address})
	go m.gossip()

	mux := http.NewServeMux()
	mux.HandleFunc("/", m.answer)
	mux.HandleFunc("/ready", m.probe)
	mux.Handle("/state", m.change(func(string) {}))
	mux.Handle("/plugins", m.change(func(body string) { m.state.Plugins = body }))
	mux.Handle("/stopping", m.change(func(string) { m.state.Stopping = true }))
	must(http.Serve(listener, mux))
}

// answer is that of the test app, so that a load can be judged alike.
func (m *member) answer(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	id := r.URL.Query().Get("id")
	m.record(journal.Entry{Kind: journal.Request, ID: id, Method: r.Method})
	work, _ := time.ParseDuration(r.URL.Query().Get("work"))
	time.Sleep(work)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state.Stopping {
		http.Error(w, "before_stop has run", http.StatusGone)
		return
	}
	_ = json.NewEncoder(w).Encode(steer.Answer{
		App:      m.app,
		Instance: m.instance,
		ID:       id,
		Host:     r.Host,
		Digest:   sha256.Sum256(body),
	})
}

func (m *member) fit() bool { return m.heard >= number(witness.Quorum) && !m.on(steer.Unready) }

func (m *member) probe(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.fit() {
		w.WriteHeader(http.StatusServiceUnavailable)
	} else if !m.probed {
		m.probed = true
		m.record(journal.Entry{Kind: journal.Ready})
	}
}

// change applies a request's body to the state, and answers with the result.
func (m *member) change(apply func(body string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		apply(string(body))
		m.state.Ready = m.probed && m.fit()
		_ = json.NewEncoder(w).Encode(m.state)
	}
}
