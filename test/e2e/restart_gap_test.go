package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

// redisPatience is under the default drain_timeout, so a restart that waits for that fails the test.
const redisPatience = 50 * time.Second

// redisClient is one connection to Redis.
type redisClient struct {
	net.Conn
	reader *bufio.Reader
}

func dialRedis(t *testing.T, address string) redisClient {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(redisPatience))
	return redisClient{conn, bufio.NewReader(conn)}
}

// ask returns the first line of the answer, or the error in its place.
func (r redisClient) ask(command string) string {
	fmt.Fprintf(r, "%s\r\n", command)
	line, err := r.reader.ReadString('\n')
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(line)
}

func (r redisClient) awaitEnd(t *testing.T) {
	t.Helper()
	if _, err := io.Copy(io.Discard, r.reader); os.IsTimeout(err) {
		t.Fatalf("the connection to %s is still open", r.RemoteAddr())
	}
}

// redisBehindBothProxies runs Redis with these further fields, and returns its private and its public address. It
// pauses for START_DELAY seconds before it starts.
func redisBehindBothProxies(
	t *testing.T, c *cluster.Cluster, front *cluster.Daemon, fields string,
) (manifest string, addresses []string) {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("redis-server is not installed; scripts/prepare installs it")
	}
	manifest = fields + `
name: cache
routes: ["tcp://:6379"]
env: {START_DELAY: "0"}
command: sleep $START_DELAY; exec redis-server --bind "$BELAY_IP" --port $PORT --protected-mode no
  --save "" --dir "${BELAY_VOLUME:-.}"
`
	c.ApplyText(manifest).Exits(0)
	web := c.App("web", 1).With("CACHE", "${app.cache}")
	web.Tags = []string{"web"}
	c.Apply(web)
	host, _, _ := net.SplitHostPort(front.HTTP)
	return manifest, []string{toldTo(t, c, c.Settled("web", 1)[0]).Env["CACHE"], net.JoinHostPort(host, "6379")}
}

// outlastsItsClients runs a change under connections that never end by themselves. Connections that are made in
// the gap must be answered.
func outlastsItsClients(t *testing.T, c *cluster.Cluster, addresses []string, change func() *cluster.Command) {
	t.Helper()
	old := c.Settled("cache", 1)[0]
	var lasting, waiting []redisClient
	for _, address := range addresses {
		pooled, subscriber, worker := dialRedis(t, address), dialRedis(t, address), dialRedis(t, address)
		equal(t, "the answer to a pooled connection", pooled.ask("PING"), "+PONG")
		equal(t, "the answer to a subscriber", subscriber.ask("SUBSCRIBE news"), "*3")
		equal(t, "the answer to a worker", worker.ask("PING\r\nBLPOP jobs 0"), "+PONG")
		lasting = append(lasting, pooled, subscriber, worker)
	}

	command := change()
	for _, client := range lasting {
		client.awaitEnd(t)
	}
	for _, address := range addresses {
		waiting = append(waiting, dialRedis(t, address))
	}
	for _, client := range waiting {
		equal(t, "the answer to a connection that was made in the gap", client.ask("PING"), "+PONG")
		_ = client.Close()
	}
	command.Exits(0).Says(" 0 failed")
	c.AwaitExit(old.PID)
}

func TestALoneRedisDoesNotWaitForConnectionsThatNeverEnd(t *testing.T) {
	for name, fields := range map[string]string{"member": "kind: StatefulApp", "recreate": "strategy: recreate"} {
		t.Run(name, func(t *testing.T) {
			c, front := machines(t)
			c.Cell("caller", "--tag", "web")
			c.Cell("a", "--tag", "cache")
			manifest, addresses := redisBehindBothProxies(t, c, front, fields+"\ntags: [cache]")
			outlastsItsClients(t, c, addresses, func() *cluster.Command { return c.Start("restart", "cache") })

			c.Cell("b", "--tag", "cache")
			drain := []string{"drain", "a", "--allow-downtime"}
			if name == "member" {
				drain = append(drain, "--discard-volume", "cache/0")
			}
			outlastsItsClients(t, c, addresses, func() *cluster.Command { return c.Start(drain...) })

			// That is longer than a connection waits after a crash.
			slow := strings.Replace(manifest, `START_DELAY: "0"`, `START_DELAY: "11"`, 1)
			outlastsItsClients(t, c, addresses, func() *cluster.Command { return c.ApplyText(slow) })
		})
	}
}

func TestALoneMemberKeepsTheDrainTimeoutThatItsUserChose(t *testing.T) {
	c := empty(t)
	up := c.Up("--tag", "web")
	_, addresses := redisBehindBothProxies(t, c, up, "kind: StatefulApp\ndrain_timeout: 1h")
	client := dialRedis(t, addresses[0])
	equal(t, "the answer", client.ask("PING"), "+PONG")
	restart := c.Start("restart", "cache").Says("requests in flight")
	equal(t, "the answer to a slow command", client.ask("BLPOP jobs 4"), "*-1")
	_ = client.Close()
	restart.Exits(0)
}

func TestRequestsToAMembersOwnNameWaitForItsRestart(t *testing.T) {
	c, front := machines(t, "a")
	db := c.StatefulApp("db", 2, 1)
	db.ExposeMembers = exposed
	c.Deploy(db).Exits(0)
	old := c.Settled("db", 2)[1]
	restart := c.Start("restart", "db/1")
	for restart.Running() {
		if _, err := cluster.Call[struct{}](front.Transport(), http.MethodGet, memberURL(1), nil); err != nil {
			t.Fatal(err)
		}
	}
	restart.Exits(0)
	c.AwaitExit(old.PID)
}
