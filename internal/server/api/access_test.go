package api

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/state"
)

func (c *testCluster) grant(g auth.Grant) token.Token {
	t, err := auth.CreateToken(c.ctx, c.writer, g)
	c.ok(err)
	return t
}

func (c *testCluster) deploy(name string, routes ...*model.Route) uint64 {
	changes, err := commands.New(c.control).Apply(c.ctx, []*model.Manifest{{
		Name:   name,
		Routes: routes,
		Spec:   &model.Spec{Command: &model.Command{Shell: "serve"}},
	}})
	c.ok(err)
	return changes[0].Operation
}

// post makes a call in the Connect protocol. That of a stream has its one request in an envelope.
func (c *testCluster) post(t token.Token, procedure string, request map[string]any) *httptest.ResponseRecorder {
	body, err := json.Marshal(request)
	c.ok(err)
	kind := "application/json"
	if strings.Contains(procedure, "/Watch") {
		kind = "application/connect+json"
		body = append([]byte{0, 0, 0, byte(len(body) >> 8), byte(len(body))}, body...)
	}
	r := httptest.NewRequestWithContext(c.ctx, http.MethodPost, procedure, strings.NewReader(string(body)))
	r.Header.Set("Content-Type", kind)
	r.Header.Set("Authorization", "Bearer "+t.Text())
	w := httptest.NewRecorder()
	Handler(c.writer, c.control, slog.New(slog.DiscardHandler), Options{}).ServeHTTP(w, r)
	return w
}

// newClusterWithAuthority is a cluster whose tokens have an authority to name.
func newClusterWithAuthority(t *testing.T) *testCluster {
	c := newTestCluster(t, 0)
	_, err := auth.EnsureAuthority(c.ctx, c.writer)
	c.ok(err)
	return c
}

func TestACommandThatWaitsIsRefusedIfItsTokenEnds(t *testing.T) {
	for _, how := range []string{"revoked", "expired"} {
		t.Run(how, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newClusterWithAuthority(t)
				c.deploy("web")
				deployer := c.grant(auth.Grant{Access: model.Access_ACCESS_DEPLOY, Lifetime: time.Second})

				var calls sync.WaitGroup
				queue := func(call func()) {
					calls.Go(call)
					synctest.Wait()
				}
				busy := make(chan struct{})
				queue(func() {
					_ = c.writer.Do(c.ctx, func(*state.Tx) error {
						<-busy
						return nil
					})
				})
				if how == "revoked" {
					queue(func() { _ = auth.RevokeToken(c.ctx, c.writer, deployer.ID) })
				}
				var answer *httptest.ResponseRecorder
				queue(func() {
					answer = c.post(deployer, apiv1.ClusterServiceScaleProcedure,
						map[string]any{"app": "web", "instances": 2})
				})
				if answer != nil {
					t.Errorf("the call was not let in: %s", answer.Body)
				}
				if how == "expired" {
					time.Sleep(time.Second)
				}
				close(busy)
				calls.Wait()
				n := c.writer.Snapshot().App("web").Instances
				if n != 1 || answer.Code != http.StatusUnauthorized || !strings.Contains(answer.Body.String(), how) {
					t.Errorf("web has %d instances, and the answer is %d %s", n, answer.Code, answer.Body)
				}
			})
		})
	}
}

func TestAnExpiredTokenEndsItsStreamAndGoesWithTheNextToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClusterWithAuthority(t)
		reader := c.grant(auth.Grant{
			Access:   model.Access_ACCESS_READ,
			Lifetime: 2500 * time.Millisecond,
		})
		began := time.Now()
		answer := c.post(reader, apiv1.ClusterServiceWatchEventsProcedure, map[string]any{"follow": true}).Body.String()
		if took := time.Since(began); took != 2500*time.Millisecond || !strings.Contains(answer, `"unauthenticated"`) {
			t.Errorf("the stream ended after %s with %q", took, answer)
		}
		c.grant(auth.Grant{Access: model.Access_ACCESS_READ})
		if c.writer.Snapshot().Token(reader.ID) != nil {
			t.Error("the token is still stored")
		}
	})
}

func TestALimitedTokenWatchesOnlyItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClusterWithAuthority(t)
		reader := c.grant(auth.Grant{Access: model.Access_ACCESS_READ, Apps: []string{"web"}})
		operation := c.deploy("other")
		drain, err := commands.New(c.control).Drain(c.ctx, "c", false)
		c.ok(err)
		c.ok(commands.New(c.control).RunTask(c.ctx, "job", "other", &model.Spec{
			Command: &model.Command{Shell: "work"},
		}))
		for _, answer := range []*httptest.ResponseRecorder{
			c.post(reader, apiv1.ClusterServiceWatchOperationProcedure, map[string]any{"id": operation}),
			c.post(reader, apiv1.ClusterServiceWatchOperationProcedure, map[string]any{"id": drain}),
			c.post(reader, apiv1.ClusterServiceWatchTaskProcedure, map[string]any{"id": "job"}),
			c.post(reader, apiv1.ClusterServiceWatchLogsProcedure, map[string]any{
				"query": map[string]any{"app": "web", "task": "job"},
			}),
		} {
			if text := answer.Body.String(); !strings.Contains(text, `"not_found"`) || strings.Contains(text, "other") {
				t.Errorf("the answer is %q", text)
			}
		}

		// The cursor passes the others' events, or a quiet app's follower would fall out of the log.
		var events struct {
			Events  []json.RawMessage
			Through uint64 `json:",string"`
		}
		answer := c.post(reader, apiv1.ClusterServiceWatchEventsProcedure, map[string]any{}).Body
		answer.Next(5)
		c.ok(json.NewDecoder(answer).Decode(&events))
		if newest := c.writer.Snapshot().Head.EventSeq; len(events.Events) > 0 || events.Through != newest {
			t.Errorf("got %d events through %d, want none through %d", len(events.Events), events.Through, newest)
		}
	})
}

func TestWhichRoutesALimitedTokenMayHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClusterWithAuthority(t)
		c.deploy("other", &model.Route{Host: "a.test"}, &model.Route{Host: "b.test", Path: "/api"},
			&model.Route{Host: "*.c.test"})
		c.deploy("web", &model.Route{Host: "a.test", Path: "/given"})
		limited := &model.Token{Apps: []string{"web", "worker"}}
		for text, want := range map[string]bool{
			"a.test":        false,
			"a.test/x":      false,
			"a.test/given":  true,
			"b.test":        true,
			"b.test/apiary": true,
			"b.test/api/x":  false,
			"x.c.test":      false,
			"*.c.test/x":    false,
			"c.test":        true,
			"*.test":        true,
		} {
			host, _, _ := strings.Cut(text, "/")
			manifest := &model.Manifest{Name: "worker", Routes: []*model.Route{{Host: host, Path: text[len(host):]}}}
			if err := checkRoutes(c.writer.Snapshot(), limited, []*model.Manifest{manifest}); (err == nil) != want {
				t.Errorf("%s: %v", text, err)
			}
		}
	})
}

func TestRedactionLeavesNoValueAndSparesTheStoredSpec(t *testing.T) {
	stored := &model.Spec{
		Env: map[string]string{"A": "sesame"}, Files: map[string]*model.File{"f": {Content: "sesame"}},
		Program: &model.Program{
			Main: &model.Step{Kind: &model.Step_Run{Run: &model.RunStep{Env: map[string]string{"B": "sesame"}}}},
		},
	}
	shown := (views.Redactor{}).Spec(stored)
	if strings.Contains(shown.String(), "sesame") || strings.Count(stored.String(), "sesame") != 3 {
		t.Errorf("%v is shown of %v", shown, stored)
	}
}
