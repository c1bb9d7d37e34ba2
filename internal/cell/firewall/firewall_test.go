package firewall

import (
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// ownNetwork moves the test's goroutine, and the commands that it starts, to a network namespace and a folder that end
// with it.
func ownNetwork(t testing.TB) {
	t.Helper()
	if _, err := exec.LookPath("nft"); err != nil || os.Geteuid() != 0 {
		t.Skip("it needs root and nft")
	}
	runtime.LockOSThread()
	must(t, unix.Unshare(unix.CLONE_NEWNET))
	t.Chdir(t.TempDir())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nft(t testing.TB, script string) string {
	t.Helper()
	command := exec.Command("nft", "--file", "-")
	command.Stdin = strings.NewReader(script + "\n")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("nft %.100s: %v: %s", script, err, output)
	}
	return string(output)
}

func testConfig(owner string) Config {
	return Config{
		Owner: owner, Links: ".", IP: netip.MustParseAddr("192.0.2.10"), Subnet: netip.MustParsePrefix("10.217.0.0/16"),
		AllowFrom: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/25"), netip.MustParsePrefix("2001:db8:1::/48")},
	}
}

// inCluster has so many machines, each with two IPv4 addresses and one of IPv6.
func inCluster(t testing.TB, owner string, machines int) *Firewall {
	f := New(testConfig(owner))
	t.Cleanup(f.Close)
	var peers []netip.Addr
	for i := range machines {
		high, low := byte(i>>8), byte(i)
		peers = append(peers, netip.AddrFrom4([4]byte{10, 1, high, low}), netip.AddrFrom4([4]byte{10, 2, high, low}),
			netip.AddrFrom16([16]byte{0: 0xfd, 14: high, 15: low}))
	}
	f.SetPeers(peers)
	return f
}

func TestATableIsPutBackWhateverWasDoneToIt(t *testing.T) {
	ownNetwork(t)
	f := inCluster(t, "a", 3000)
	f.Add("old", Instance{Ports: []int32{20000}, Contained: true})
	must(t, f.Apply())
	saved := nft(t, "list ruleset")
	f.Add("new", Instance{Ports: []int32{20001, 20002}, Contained: true})
	f.Remove("old")
	must(t, f.Apply())
	damaged := func() (found bool) {
		for range checksPerFullCheck {
			found = f.Inspect() || found
		}
		return found
	}
	if damaged() {
		t.Fatal("a table that nobody touched is taken for damaged")
	}

	for name, damage := range map[string]string{
		"a flush":            "flush ruleset",
		"a flush of rules":   "flush table inet " + f.table.name,
		"a flush of a set":   "flush set inet " + f.table.name + " peers6",
		"loading a snapshot": "flush ruleset\n" + saved,
	} {
		nft(t, damage)
		if !damaged() {
			t.Fatalf("%s goes unnoticed", name)
		}
		must(t, f.Apply())
		listed := nft(t, "list ruleset")
		for _, want := range []string{"{ 20001, 20002 }", "10.2.11.183", "fd00::bb7", "198.51.100.0/25 accept",
			" drop"} {
			if strings.Count(listed, want) != 1 {
				t.Errorf("after %s, the rules do not have %q once", name, want)
			}
		}
	}

	nft(t, "flush ruleset")
	f.Add("next", Instance{Ports: []int32{20003}})
	must(t, f.Apply())
	if !strings.Contains(nft(t, "list ruleset"), "{ 20001, 20002, 20003 }") {
		t.Error("an instance that starts just after a flush is not guarded")
	}
}

func TestACellHasATableOnlyWhileItHasSomethingToGuard(t *testing.T) {
	ownNetwork(t)
	tables := func(after string, want int) {
		t.Helper()
		if listed := nft(t, "list tables"); strings.Count(listed, "\n") != want {
			t.Errorf("after %s there should be %d tables:\n%s", after, want, listed)
		}
	}
	must(t, Check())
	tables("a check", 0)

	for _, owner := range []string{"a", "b", "a"} {
		f := inCluster(t, owner, 1)
		f.Add("one", Instance{Ports: []int32{20000}})
		must(t, f.Apply())
	}
	tables("two cells have started, one of them twice", 2)

	restarted := New(testConfig("a"))
	defer restarted.Close()
	restarted.Add("one", Instance{Ports: []int32{20000}})
	before := nft(t, "list ruleset")
	must(t, restarted.Apply())
	if nft(t, "list ruleset") != before {
		t.Error("an agent that does not know the peers has changed the rules")
	}
	restarted.AllowAll()
	must(t, restarted.Apply())
	tables("a server has listed no peers", 1)

	must(t, os.Mkdir("b", 0o700))
	must(t, restarted.RemoveAbandoned())
	tables("a look for abandoned ones", 1)
	must(t, os.Remove("b"))
	must(t, restarted.RemoveAbandoned())
	tables("a cell's folder was deleted", 0)

	last := inCluster(t, "c", 1)
	last.Add("one", Instance{Ports: []int32{20000}})
	must(t, last.Apply())
	last.Remove("one")
	must(t, last.Apply())
	tables("the last instance has ended", 0)
}

func BenchmarkAStartAmongAThousandMachines(b *testing.B) {
	ownNetwork(b)
	f := inCluster(b, "a", 1000)
	f.Add("first", Instance{Ports: []int32{20000}})
	must(b, f.Apply())
	for port := int32(0); b.Loop(); port++ {
		f.Add("next", Instance{Ports: []int32{20001 + port%2}})
		must(b, f.Apply())
	}
}

func BenchmarkALookAmongAThousandMachines(b *testing.B) {
	ownNetwork(b)
	f := inCluster(b, "a", 1000)
	f.Add("first", Instance{Ports: []int32{20000}})
	must(b, f.Apply())
	for b.Loop() {
		if f.Inspect() {
			b.Fatal("the table is taken for damaged")
		}
	}
}
