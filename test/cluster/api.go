package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"regexp"
)

// API sends the server one request of ClusterService in JSON, as a script would, with its client.yaml.
func API[T any](c *Cluster, method, request string) (T, error) {
	c.t.Helper()
	config, err := os.ReadFile(c.server.Config)
	c.must(err)
	config = regexp.MustCompile(`(?m)^ +`).ReplaceAll(config, nil)
	roots, token := x509.NewCertPool(), regexp.MustCompile(`(?m)^token: "?([^"\s]+)`).FindSubmatch(config)
	if !roots.AppendCertsFromPEM(config) || token == nil {
		c.t.Fatalf("%s lacks a CA or a token", c.server.Config)
	}
	transport := &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, ServerName: "localhost"},
		DisableKeepAlives: true,
	}
	return Call[T](caller{transport, string(token[1])}, http.MethodPost,
		"https://"+c.server.API+"/belay.api.v1.ClusterService/"+method, []byte(request))
}

type caller struct {
	next  http.RoundTripper
	token string
}

func (c caller) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	return c.next.RoundTrip(request)
}
