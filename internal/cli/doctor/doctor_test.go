package doctor

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
)

const day = 24 * time.Hour

func in(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Unix(1e9, 0).Add(d)) }

func skew(ahead, uncertainty time.Duration) *apiv1.Skew {
	return &apiv1.Skew{Ahead: durationpb.New(ahead), Doubt: durationpb.New(uncertainty)}
}

// testCluster is a healthy cluster, with handles on its parts.
type testCluster struct {
	Facts
	server, one, two, router *apiv1.Examined
	db                       *apiv1.Database
	host                     *apiv1.Certificate
}

func part(kind apiv1.Part, name string) *apiv1.Examined {
	m := &apiv1.Examined{Part: kind, Name: name, Version: "v1", Skew: skew(0, 0), Vitals: &apiv1.Vitals{
		Network:   name,
		Disks:     []*apiv1.Disk{{Path: "/data", Size: 1 << 40, Free: 11 << 30, Inodes: 1000, FreeInodes: 900}},
		Ephemeral: []*apiv1.PortRange{{First: 32768, Last: 60999}},
	}}
	if kind == apiv1.Part_PART_CELL {
		m.Ip = "10.0.0.1"
		m.Ports = &apiv1.PortRange{First: 20000, Last: 20099}
		m.Vitals.Runners = &apiv1.Runners{MemoryController: true}
	}
	return m
}

func healthy() *testCluster {
	w := &testCluster{
		server: part(apiv1.Part_PART_SERVER, "s:1"),
		one:    part(apiv1.Part_PART_CELL, "one"),
		two:    part(apiv1.Part_PART_CELL, "two"),
		router: part(apiv1.Part_PART_ROUTER, "front"),
		db:     &apiv1.Database{Name: "db", Fsync: true, FullPageWrites: true, SynchronousCommit: "on"},
		host: &apiv1.Certificate{
			Host:      "a.test",
			State:     apiv1.CertificateState_CERTIFICATE_STATE_READY,
			ExpiresAt: in(5 * day),
			OrderAt:   in(day),
		},
	}
	w.Facts = Facts{
		Version:  "v1",
		Contacts: []Contact{{Address: "s:1"}},
		Skew:     skew(0, 0),
		Cluster: &apiv1.ExamineResponse{
			Clock:        &apiv1.Clock{Answered: in(0)},
			Machines:     []*apiv1.Examined{w.server, w.one, w.two, w.router},
			Database:     w.db,
			Certificates: []*apiv1.Certificate{w.host},
		},
	}
	return w
}

func TestAThousandHealthyCellsGiveOneLineForEachCheck(t *testing.T) {
	w := healthy()
	for i := range 1000 {
		w.Cluster.Machines = append(w.Cluster.Machines, part(apiv1.Part_PART_CELL, fmt.Sprint(i)))
	}
	findings := Diagnose(w.Facts)
	for _, f := range findings {
		if f.Severity != OK {
			t.Errorf("%+v", f)
		}
	}
	if len(findings) != 9 {
		t.Errorf("there are %d findings", len(findings))
	}
}

func TestEachFaultGivesItsFindingsAndNoOthers(t *testing.T) {
	cannotReach := func(from *apiv1.Examined) {
		from.Vitals.Unreached = []*apiv1.Unreached{{
			Errand: &apiv1.Errand{Cell: "two", Address: "10.0.0.2:1"},
			Cause:  "no answer",
		}}
	}
	removeRunc := func(cells ...*apiv1.Examined) {
		for _, m := range cells {
			m.Vitals.Runners.ContainerLacks = []*apiv1.Lack{{Problem: "no runc", Mend: "Install runc."}}
		}
	}
	web := []string{"web"}
	for _, c := range []struct {
		want   string
		inject func(*testCluster)
	}{
		{"warning reachability this machine: there is no cluster.*",
			func(w *testCluster) { w.Facts = Facts{NoConfig: true} }},
		{"failure reachability this machine: bad file",
			func(w *testCluster) { w.Facts = Facts{ConfigProblem: "bad file"} }},
		{"failure reachability server a: .*: refused",
			func(w *testCluster) { w.Facts = Facts{Contacts: []Contact{{"a", Refused, "refused"}}} }},
		{"warning reachability server a: it answers, but.*",
			func(w *testCluster) { w.Facts = Facts{Contacts: []Contact{{"a", LimitedToken, ""}}} }},
		{"warning reachability server b: .*",
			func(w *testCluster) { w.Contacts = append(w.Contacts, Contact{"b", NoAnswer, ""}) }},
		{"failure reachability server a: the cluster's authority is not valid now: late",
			func(w *testCluster) { w.Facts = Facts{Contacts: []Contact{{"a", AuthorityOutOfDate, "late"}}} }},
		{"failure reachability : there is no router, so belay serves no route of web",
			func(w *testCluster) { w.Unrouted = web }},
		{"warning reachability : there is no router.*", func(w *testCluster) {
			w.Unrouted = web
			w.server.Vitals.Expiries = []*apiv1.Expiry{{
				Kind:      apiv1.ExpiryKind_EXPIRY_KIND_BBS,
				ExpiresAt: in(90 * day),
			}}
		}},
		{"failure reachability cell two: it is lost.*", func(w *testCluster) {
			w.two.Vitals = nil
			w.two.Lost = true
		}},
		{"note reachability cell two: it is drained.*",
			func(w *testCluster) {
				w.two.Vitals = nil
				w.two.Lost = true
				w.two.Drained = true
			}},
		{"failure reachability router front: mute",
			func(w *testCluster) {
				w.router.Vitals = nil
				w.router.Silence = "mute"
			}},
		{"warning reachability router front: mute\nwarning versions router front: it runs v0, and the leader v1",
			func(w *testCluster) {
				w.router.Vitals = nil
				w.router.Silence = "mute"
				w.router.Version = "v0"
			}},
		{"failure reachability cell two: router front, cell one cannot connect to 10.0.0.2:1: no answer",
			func(w *testCluster) {
				cannotReach(w.one)
				cannotReach(w.router)
			}},
		{"warning reachability cell two: cell one cannot.*", func(w *testCluster) { cannotReach(w.one) }},
		{"failure reachability cell two: .* is loopback, and so out of reach of router front, cell one",
			func(w *testCluster) {
				w.two.Ip = "127.0.0.1"
				cannotReach(w.router)
			}},
		{"", func(w *testCluster) {
			w.two.Ip = "127.0.0.1"
			w.two.Vitals.Network = "one"
			w.router.Vitals.Network = "one"
		}},

		{"warning clock cell one: its clock is 10 seconds behind the others",
			func(w *testCluster) { w.one.Skew = skew(-10*time.Second, time.Second) }},
		{"", func(w *testCluster) { w.one.Skew = skew(10*time.Second, 9*time.Second) }},
		{"warning clock this machine: its clock is 3 hours behind.*",
			func(w *testCluster) { w.Skew = skew(3*time.Hour, 0) }},
		{"failure clock server s:1: its clock is 60 minutes ahead of the others", func(w *testCluster) {
			for _, m := range []*apiv1.Examined{w.one, w.two, w.router} {
				m.Skew = skew(-time.Hour, 0)
			}
			w.Skew = skew(time.Hour, 0)
		}},
		{"failure clock server s:1: .* ahead of the others\n(warning clock (cell one|router front|this machine): " +
			".* ahead of the others\n){3}", func(w *testCluster) {
			w.one.Vitals.Network = "s:1"
			w.router.Vitals.Network = "s:1"
			w.Network = "s:1"
			w.two.Skew = skew(-time.Hour, 0)
			w.db.Skew = skew(-time.Hour, 0)
		}},

		{"failure disk cell one: /data is full: 1.0 MiB of 1.0 TiB is free",
			func(w *testCluster) { w.one.Vitals.Disks[0].Free = 1 << 20 }},
		{"warning disk cell one: /data is low on space.*",
			func(w *testCluster) { w.one.Vitals.Disks[0].Free = 9 << 30 }},
		{"failure disk cell one: .* out of inodes.*", func(w *testCluster) { w.one.Vitals.Disks[0].FreeInodes = 0 }},
		{"", func(w *testCluster) {
			w.one.Vitals.Disks[0].Inodes = 0
			w.one.Vitals.Disks[0].FreeInodes = 0
		}},
		{"failure disk router front: .* read-only.*",
			func(w *testCluster) { w.router.Vitals.Disks[0].ReadOnly = true }},

		{"warning ports cell one: 90 of its 100 ports are taken", func(w *testCluster) { w.one.PortsTaken = 90 }},
		{"failure ports cell one: all of its ports.*", func(w *testCluster) { w.one.PortsTaken = 100 }},
		{"warning ports cell one: .* 32768-33000, which are in the ephemeral range",
			func(w *testCluster) { w.one.Ports.Last = 33000 }},
		{"failure ports router front: it cannot listen on port 5000: taken",
			func(w *testCluster) { w.router.Unbound = map[int32]string{5000: "taken"} }},

		{"note cgroups cell one: .*: denied; no app needs that yet",
			func(w *testCluster) { w.one.Vitals.Runners.CgroupProblem = "denied" }},
		{"warning cgroups cell one: .* web can run only on other cells",
			func(w *testCluster) {
				w.one.Vitals.Runners.MemoryController = false
				w.Cluster.LimitedImageApps = web
			}},
		{"(failure cgroups .* web can run nowhere\n?){2}", func(w *testCluster) {
			w.one.Vitals.Runners.CgroupProblem = "denied"
			w.two.Vitals.Runners.CgroupProblem = "denied"
			w.Cluster.LimitedApps = web
		}},
		{"(note containerd .*no runc; no app needs that yet\n?){2}", func(w *testCluster) { removeRunc(w.one, w.two) }},
		{"warning containerd cell one: .*", func(w *testCluster) {
			removeRunc(w.one)
			w.Cluster.ImageApps = web
		}},
		{"(failure containerd .* web can run nowhere\n?){2}", func(w *testCluster) {
			removeRunc(w.one)
			w.two.Vitals.Runners.ContainersOff = true
			w.Cluster.ImageApps = web
		}},
		{"", func(w *testCluster) {
			w.two.Vitals.Runners.ContainersOff = true
			w.Cluster.ImageApps = web
		}},

		{"warning certificates host a.test: its certificate expires in 5 days",
			func(w *testCluster) { w.host.CertSecret = "cert" }},
		{"warning certificates host a.test: its certificate expires in 5 days",
			func(w *testCluster) { w.host.OrderAt = in(-day) }},
		{"warning certificates host a.test: .* renewed: no DNS",
			func(w *testCluster) {
				w.host.Problem = "no DNS"
				w.host.ExpiresAt = in(30 * day)
			}},
		{"failure certificates host a.test: .*: no DNS", func(w *testCluster) {
			w.host.Problem = "no DNS"
			w.host.State = apiv1.CertificateState_CERTIFICATE_STATE_FAILED
		}},
		{"failure certificates server s:1: its --bbs-cert expired 3 days ago", func(w *testCluster) {
			w.server.Vitals.Expiries = []*apiv1.Expiry{{
				Kind:      apiv1.ExpiryKind_EXPIRY_KIND_BBS,
				ExpiresAt: in(-3 * day),
			}}
		}},

		{"warning versions this machine: this command is v2, and the leader runs v1",
			func(w *testCluster) { w.Version = "v2" }},

		{"failure database db: .*: EOF", func(w *testCluster) {
			w.db.Problem = "EOF"
			w.db.Unreachable = true
		}},
		{"warning database db: fsync is off.*", func(w *testCluster) { w.db.Fsync = false }},
		{"warning database db: full_page_writes is off.*", func(w *testCluster) { w.db.FullPageWrites = false }},
		{"warning database.*the store was restored.*", func(w *testCluster) { w.Cluster.OnHold = true }},
		{"warning database db: synchronous_commit is off.*",
			func(w *testCluster) { w.db.DefaultSynchronousCommit = "off" }},
		{"warning database db: it has 1 standby and no synchronous.*", func(w *testCluster) { w.db.Standbys = 1 }},
		{"", func(w *testCluster) {
			w.db.Standbys = 1
			w.db.SynchronousStandbyNames = "*"
		}},
		{"warning database db: synchronous_commit is local.*",
			func(w *testCluster) {
				w.db.Standbys = 1
				w.db.SynchronousStandbyNames = "*"
				w.db.SynchronousCommit = "local"
			}},
		{"failure database db: every commit waits.*", func(w *testCluster) { w.db.SynchronousStandbyNames = "*" }},
	} {
		w := healthy()
		c.inject(w)
		checkFindings(t, w, c.want, Warning)
	}
}

// checkFindings matches all findings but the OK ones against a pattern. Those from needsFix up must have a fix.
func checkFindings(t *testing.T, w *testCluster, want string, needsFix Severity) {
	t.Helper()
	got := ""
	for _, f := range Diagnose(w.Facts) {
		if f.Severity != OK {
			got += fmt.Sprintf("%s %s %s: %s\n", f.Severity, f.Check, f.Machine, f.Cause)
		}
		if f.Severity >= needsFix && f.Fix == "" {
			t.Errorf("%+v has no fix", f)
		}
	}
	if !regexp.MustCompile("^" + want + "\n?$").MatchString(got) {
		t.Errorf("the findings are:\n%swant:\n%s", got, want)
	}
}

func TestAdviceToForgetSaysThatItEndsAHold(t *testing.T) {
	for onHold, want := range map[bool]int{false: 1, true: 2} {
		w := healthy()
		w.Cluster.OnHold = onHold
		w.two.Vitals = nil
		w.two.Lost = true
		advised := 0
		for _, f := range Diagnose(w.Facts) {
			if !strings.Contains(f.Fix, "`belay forget`") {
				continue
			}
			advised++
			if warns := strings.Contains(f.Fix, "hold") && strings.Contains(f.Fix, "drill"); warns != onHold {
				t.Errorf("with a hold: %v, the fix is %q", onHold, f.Fix)
			}
		}
		if advised != want {
			t.Errorf("with a hold: %v, %d findings advise forget, want %d", onHold, advised, want)
		}
	}
}
