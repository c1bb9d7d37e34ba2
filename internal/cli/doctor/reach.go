package doctor

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
)

// Contact is how a call to one server went.
type Contact struct {
	Address string
	Trouble Trouble
	// Detail is the error's own words.
	Detail string
}

// Trouble is what kept a server from answering.
type Trouble int

// The troubles.
const (
	NoTrouble Trouble = iota
	Refused
	Silent
	NotBelay
	OtherCluster
	WrongTime
	UntimelyAuthority
	UnknownToken
	WeakToken
	NoLeader
	OldServer
)

var troubleMends = map[Trouble]string{
	Refused: "Start the server, and check that its --api is this address. " +
		"If it is gone for good, take the address out of the file.",
	Silent: "Check that the server runs, and that no firewall lies between. " +
		"If it is gone for good, take the address out of the file.",
	NotBelay:          "Another program has that port. Stop it, or correct the address in the file.",
	OtherCluster:      "Set BELAY_CONFIG to the client.yaml in this server's data folder.",
	WrongTime:         "This machine's clock or the server's is off by more than a day. " + mendClock,
	UntimelyAuthority: mendAuthority,
	UnknownToken:      "Use the client.yaml in a server's data folder, or one from `belay token create --config`.",
	WeakToken:         "To check the whole cluster, use an admin, deploy or read token that is not limited to apps.",
	NoLeader: "Check that PostgreSQL runs and takes commits, and that the servers reach it and each other. " +
		"Their logs say which.",
	OldServer: "Upgrade the servers, to have the whole cluster checked.",
}

func reachability(r *report) {
	switch {
	case r.Fresh:
		r.add(Warning, thisMachine, "Start a cluster with `belay up`, or set BELAY_CONFIG to a server's client.yaml.",
			"there is no cluster to call, so only this machine was checked")
	case r.ConfigProblem != "":
		r.add(Failure, thisMachine, "Set BELAY_CONFIG to a copy of the client.yaml in a server's data folder.",
			"%s", r.ConfigProblem)
	}
	contacts(r)
	if r.Cluster == nil {
		return
	}
	parts, errands := map[apiv1.Part]int{}, 0
	for _, m := range r.Cluster.GetMachines() {
		parts[m.GetPart()]++
		errands += int(m.GetVitals().GetErrands())
		silence(r, m)
	}
	if parts[apiv1.Part_PART_CELL] == 0 {
		r.add(Warning, "", "Start one with `belay cell`.", "there is no cell, so belay can run nothing")
	}
	unrouted(r)
	paths(r, loopbacks(r))
	r.passed("%s, %s and %s answer; %s to cells' addresses got through",
		count(parts[apiv1.Part_PART_SERVER], "server"), count(parts[apiv1.Part_PART_CELL], "cell"),
		count(parts[apiv1.Part_PART_ROUTER], "router"), count(errands, "attempt"))
}

// unrouted only warns where the BBS API is on, since Diego's own routers may follow that.
func unrouted(r *report) {
	if len(r.Unrouted) == 0 {
		return
	}
	severity := Failure
	for _, m := range r.heard() {
		if slices.ContainsFunc(m.GetVitals().GetExpiries(),
			func(e *apiv1.Expiry) bool { return e.GetKind() == apiv1.ExpiryKind_EXPIRY_KIND_BBS }) {
			severity = Warning
		}
	}
	r.add(severity, "", "Start one with `belay router`, or give a cell --http.",
		"there is no router, so belay serves no route of %s", firstFew(r.Unrouted))
}

// contacts fails only if no server serves, since commands go on to the next.
func contacts(r *report) {
	severity := Failure
	if slices.ContainsFunc(r.Contacts,
		func(c Contact) bool { return slices.Contains([]Trouble{NoTrouble, WeakToken, OldServer}, c.Trouble) }) {
		severity = Warning
	}
	for _, c := range r.Contacts {
		switch machine, mend := "server "+c.Address, troubleMends[c.Trouble]; c.Trouble {
		case NoTrouble:
		case Refused, Silent, NotBelay, WrongTime:
			r.add(severity, machine, mend, "this machine cannot reach it: %s", c.Detail)
		case UntimelyAuthority:
			r.add(severity, machine, mend, "the cluster's authority is not valid now: %s", c.Detail)
		case WeakToken:
			r.add(severity, machine, mend,
				"it answers, but not this token's questions, so only this machine was checked")
		default:
			r.add(severity, machine, mend, "%s", c.Detail)
		}
	}
}

func silence(r *report, m *apiv1.Examined) {
	const mend = "Start belay there, or run `belay doctor` there with BELAY_CONFIG set to the machine.json in its " +
		"data folder. If the machine is gone for good, `belay forget` it."
	switch {
	case m.GetVitals() != nil:
	case m.GetDrained():
		r.add(Note, nameOf(m), "", "it is drained, and does not answer")
	case m.GetLost():
		r.add(Failure, nameOf(m), mend, "it is lost: the servers do not hear from it")
	case m.GetPart() == apiv1.Part_PART_SERVER:
		r.add(Warning, nameOf(m), "Check that it runs the leader's version, and that the servers reach each other "+
			"at their --api addresses. One that is gone for good drops out after a day.", "%s", m.GetSilence())
	case m.GetVersion() != r.leaderVersion():
		r.add(Warning, nameOf(m), "Check that it runs. If it does, upgrade it, since it may be too old to be checked.",
			"%s", m.GetSilence())
	default:
		r.add(Failure, nameOf(m), mend, "%s", m.GetSilence())
	}
}

// loopbacks finds the cells whose address means something else to others, which no connection would show.
func loopbacks(r *report) (flagged map[string]bool) {
	flagged, heard := map[string]bool{}, r.heard()
	for _, cell := range heard {
		if ip, err := netip.ParseAddr(cell.GetIp()); err != nil || !ip.IsLoopback() || cell.GetDrained() {
			continue
		}
		var others []*apiv1.Examined
		for _, m := range heard {
			if m.GetPart() != apiv1.Part_PART_SERVER && m.GetVitals().GetNetwork() != cell.GetVitals().GetNetwork() {
				others = append(others, m)
			}
		}
		if len(others) > 0 {
			flagged[cell.GetName()] = true
			severity, names := cutOff(others)
			r.add(severity, nameOf(cell), "Give the cell an --ip that the other machines reach.",
				"its address %s is loopback, and so out of reach of %s", cell.GetIp(), names)
		}
	}
	return flagged
}

// paths has one finding for each cell and cause, however many could not reach it.
func paths(r *report, known map[string]bool) {
	type path struct{ cell, address, cause string }
	failed := map[path][]*apiv1.Examined{}
	for _, m := range r.heard() {
		for _, u := range m.GetVitals().GetUnreached() {
			if e := u.GetErrand(); !known[e.GetCell()] {
				p := path{e.GetCell(), e.GetAddress(), u.GetCause()}
				failed[p] = append(failed[p], m)
			}
		}
	}
	for _, p := range slices.SortedFunc(maps.Keys(failed), func(a, b path) int {
		return cmp.Or(cmp.Compare(a.cell, b.cell), cmp.Compare(a.cause, b.cause))
	}) {
		severity, names := cutOff(failed[p])
		r.add(severity, "cell "+p.cell, "Let routers and cells connect to the cell's --ports at its --ip: "+
			"check that address, the routes and the firewalls.",
			"%s cannot connect to %s: %s", names, p.address, p.cause)
	}
}

// cutOff is a failure if a router is among them. Cells call each other only for apps that refer to others.
func cutOff(callers []*apiv1.Examined) (Severity, string) {
	var routers, cells []string
	for _, m := range callers {
		if m.GetPart() == apiv1.Part_PART_ROUTER {
			routers = append(routers, nameOf(m))
		} else {
			cells = append(cells, nameOf(m))
		}
	}
	if len(routers) == 0 {
		return Warning, firstFew(cells)
	}
	return Failure, firstFew(append(routers, cells...))
}
