package solr_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

// client calls Solr through the router.
type client struct {
	t              *testing.T
	transport      http.RoundTripper
	host           string
	user, password string
}

func (r *rig) client(host string) *client {
	return &client{t: r.t, transport: r.router.Transport(), host: host}
}

func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Content-Type", "application/json")
	if c.user != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	return c.transport.RoundTrip(request)
}

// try posts a body if there is one. Any goroutine may use it.
func try[T any](c *client, path, body string) (T, error) {
	if body == "" {
		return cluster.Call[T](c, http.MethodGet, "http://"+c.host+"/solr/"+path, nil)
	}
	return cluster.Call[T](c, http.MethodPost, "http://"+c.host+"/solr/"+path, []byte(body))
}

func call[T any](c *client, path, body string) T {
	c.t.Helper()
	answer, err := try[T](c, path, body)
	if err != nil {
		c.t.Fatalf("%s: %v", path, err)
	}
	return answer
}

func (c *client) create(collection string, shards, replicas int) {
	c.t.Helper()
	call[struct{}](c,
		fmt.Sprintf(
			"admin/collections?action=CREATE&name=%s&numShards=%d&replicationFactor=%d"+
				"&waitForFinalState=true&collection.configName=_default",
			collection, shards, replicas), "")
}

type replica struct {
	Core string `json:"core"`
	Node string `json:"node_name"`
}

// green returns every replica, once every collection is GREEN. After an election, Solr may send a replica into
// recovery at a moment of its own.
func (r *rig) green(c *client) (replicas []replica) {
	r.t.Helper()
	r.Await(func() (err error) {
		replicas, err = c.replicas()
		return err
	})
	return replicas
}

// replicas has an error too unless every collection is GREEN.
func (c *client) replicas() (replicas []replica, err error) {
	status, err := try[struct {
		Cluster struct {
			Collections map[string]struct {
				Health string
				Shards map[string]struct{ Replicas map[string]replica }
			}
		}
	}](c, "admin/collections?action=CLUSTERSTATUS", "")
	for name, collection := range status.Cluster.Collections {
		if collection.Health != "GREEN" {
			err = fmt.Errorf("the collection %s is %s", name, collection.Health)
		}
		for _, shard := range collection.Shards {
			for _, r := range shard.Replicas {
				replicas = append(replicas, r)
			}
		}
	}
	return replicas, err
}

// hosts gives, sorted, the host that each replica's node advertises.
func hosts(replicas []replica) (names []string) {
	for _, r := range replicas {
		names = append(names, hostOf(r.Node))
	}
	slices.Sort(names)
	return names
}

func hostOf(node string) string {
	name, _, _ := strings.Cut(node, ":")
	return name
}

type found struct {
	Header struct {
		Partial bool `json:"partialResults"`
	} `json:"responseHeader"`
	Response struct {
		Count int `json:"numFound"`
		Docs  []struct{ ID string }
	}
}
