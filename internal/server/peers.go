package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// What only other servers may call, on the API's listener.
const (
	peerPrefix     = "/peer/"
	peerBBS        = peerPrefix + "bbs"
	peerAdminToken = peerPrefix + "admin-token"
	maxTokenBytes  = 1024
)

// fromPeer is false for a call that a server only passes on for the API: its certificate then vouches for nothing.
func fromPeer(r *http.Request) bool {
	return len(r.TLS.VerifiedChains) > 0 && r.Header.Get(forwardedHeader) == forPeer
}

func withPeers(native, diego http.Handler, l *leader) http.Handler {
	peers := http.NewServeMux()
	peers.Handle(peerBBS+"/", http.StripPrefix(peerBBS, diego))
	peers.HandleFunc("POST "+peerAdminToken, func(w http.ResponseWriter, r *http.Request) {
		last, _ := io.ReadAll(io.LimitReader(r.Body, maxTokenBytes)) // One that is cut short is no longer good.
		token, err := l.adminToken(r.Context(), string(last))
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, token)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasPrefix(r.URL.Path, peerPrefix):
			native.ServeHTTP(w, r)
		case fromPeer(r):
			peers.ServeHTTP(w, r)
		default:
			http.Error(w, "this is only for the cluster's servers", http.StatusForbidden)
		}
	})
}

// callPeer makes one of those calls to another server. The target is its address and the call's path.
func callPeer(ctx context.Context, transport *http.Transport, method, target, body string) ([]byte, error) {
	const maxAnswerBytes = 1 << 20
	request, err := http.NewRequestWithContext(ctx, method, "https://"+target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set(forwardedHeader, forPeer)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
}
