package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/test/member/witness"
)

// roster is members.json.
type roster struct {
	Instances int
	Members   []peer
}

type peer struct {
	Index   int
	Address string
}

func (s self) roster() (r roster) {
	if err := json.Unmarshal([]byte(s.file("members.json")), &r); err != nil {
		s.fault("members.json: " + err.Error())
	}
	return r
}

// dial knows no names but those in the hosts file.
func (s self) dial(ctx context.Context, network, address string) (net.Conn, error) {
	name, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(s.file("hosts")) {
		if fields := strings.Fields(line); len(fields) > 1 && slices.Contains(fields[1:], name) {
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(fields[0], port))
		}
	}
	return nil, fmt.Errorf("%s is not in the hosts file", name)
}

// call makes a new connection each time, since an old one would outlive the name that it was made by.
func (s self) call(p peer, method, path, body string) (state witness.State, err error) {
	client := http.Client{
		Transport: &http.Transport{DialContext: s.dial, DisableKeepAlives: true},
		Timeout:   time.Minute,
	}
	request, err := http.NewRequest(method, "http://"+p.Address+path, strings.NewReader(body))
	if err != nil {
		return state, err
	}
	response, err := client.Do(request)
	if err != nil {
		return state, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&state)
	if err == nil && (state.App != s.app || state.Index != p.Index) {
		err = fmt.Errorf("%s led to %s/%d", p.Address, state.App, state.Index)
		s.fault(err.Error())
	}
	return state, err
}

// gossip calls each peer at the address that it advertises now. Like an app that has its peers in its
// configuration, it also never lets go of an address in its own domain.
func (m *member) gossip() {
	kept, known := map[peer]bool{}, map[peer]bool{}
	for ; ; time.Sleep(200 * time.Millisecond) {
		peers := m.roster().Members
		for p := range kept {
			if !slices.Contains(peers, p) {
				peers = append(peers, p)
			}
		}
		reaches, heard := map[string]string{}, map[int]bool{m.index: true}
		for _, p := range peers {
			if witness.Domain(p.Address) == witness.Domain(m.address) {
				kept[p] = true
			}
			since := time.Now()
			if state, err := m.call(p, http.MethodGet, "/state", ""); err == nil {
				reaches[p.Address], heard[p.Index], known[p] = state.Instance, true, true
			} else if known[p] {
				m.tell(witness.Missed, witness.Detail{
					Peer:    p.Index,
					Address: p.Address,
					Since:   since,
					Problem: err.Error(),
				})
			}
		}
		m.mu.Lock()
		m.state.Reaches, m.heard = reaches, len(heard)
		m.mu.Unlock()
	}
}
