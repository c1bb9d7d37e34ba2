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
	Fault   Fault
	// Detail is the error's message.
	Detail string
}

// Fault is why a server did not answer.
type Fault int

// The ways in which a call to a server can fail.
const (
	NoFault Fault = iota
	Refused
	NoAnswer
	NotBelay
	OtherCluster
	ClockSkew
	AuthorityOutOfDate
	UnknownToken
	LimitedToken
	NoLeader
)

var faultFixes = map[Fault]string{
	Refused: "Start the server, and check that its --api is this address. " +
		"If it is gone for good, take the address out of the file.",
	NoAnswer: "Check that the server runs, and that no firewall lies between. " +
		"If it is gone for good, take the address out of the file.",
	NotBelay:           "Another program has that port. Stop it, or correct the address in the file.",
	OtherCluster:       "Set BELAY_CONFIG to the client.yaml in this server's data folder.",
	ClockSkew:          "This machine's clock or the server's is off by more than a day. " + fixClock,
	AuthorityOutOfDate: fixAuthority,
	UnknownToken:       "Use the client.yaml in a server's data folder, or one from `belay token create --config`.",
	LimitedToken:       "To check the whole cluster, use an admin, deploy or read token that is not limited to apps.",
	NoLeader: "Check that PostgreSQL runs and takes commits, and that the servers reach it and each other. " +
		"Their logs say which.",
}

func checkReachability(r *report) {
	switch {
	case r.NoConfig:
		r.add(Warning, thisMachine, "Start a cluster with `belay up`, or set BELAY_CONFIG to a server's client.yaml.",
			"there is no cluster to call, so only this machine was checked")
	case r.ConfigProblem != "":
		r.add(Failure, thisMachine, "Set BELAY_CONFIG to a copy of the client.yaml in a server's data folder.",
			"%s", r.ConfigProblem)
	}
	checkContacts(r)
	if r.Cluster == nil {
		return
	}
	parts := map[apiv1.Part]int{}
	probes := 0
	for _, m := range r.Cluster.GetMachines() {
		parts[m.GetPart()]++
		probes += int(m.GetVitals().GetErrands())
		checkResponse(r, m)
	}
	if parts[apiv1.Part_PART_CELL] == 0 {
		r.add(Warning, "", "Start one with `belay cell`.", "there is no cell, so belay can run nothing")
	}
	checkUnrouted(r)
	checkConnectivity(r, checkLoopbacks(r))
	r.passed("%s, %s and %s answer; %s to cells' addresses got through",
		plural(parts[apiv1.Part_PART_SERVER], "server"), plural(parts[apiv1.Part_PART_CELL], "cell"),
		plural(parts[apiv1.Part_PART_ROUTER], "router"), plural(probes, "attempt"))
}

// checkUnrouted reports apps that have routes but no router. If the BBS API is on, that is only a warning, since
// Diego's own routers may serve them.
func checkUnrouted(r *report) {
	if len(r.Unrouted) == 0 {
		return
	}
	severity := Failure
	isBBS := func(e *apiv1.Expiry) bool { return e.GetKind() == apiv1.ExpiryKind_EXPIRY_KIND_BBS }
	for _, m := range r.responding() {
		if slices.ContainsFunc(m.GetVitals().GetExpiries(), isBBS) {
			severity = Warning
		}
	}
	r.add(severity, "", "Start one with `belay router`, or give a cell --http.",
		"there is no router, so belay serves no route of %s", firstFew(r.Unrouted))
}

// checkContacts reports the servers that the command could not use. That is a failure only if none answers, since a
// command tries each in turn.
func checkContacts(r *report) {
	severity := Failure
	answers := func(c Contact) bool { return c.Fault == NoFault || c.Fault == LimitedToken }
	if slices.ContainsFunc(r.Contacts, answers) {
		severity = Warning
	}
	for _, c := range r.Contacts {
		machine := "server " + c.Address
		fix := faultFixes[c.Fault]
		switch c.Fault {
		case NoFault:
		case Refused, NoAnswer, NotBelay, ClockSkew:
			r.add(severity, machine, fix, "this machine cannot reach it: %s", c.Detail)
		case AuthorityOutOfDate:
			r.add(severity, machine, fix, "the cluster's authority is not valid now: %s", c.Detail)
		case LimitedToken:
			r.add(severity, machine, fix,
				"it answers, but not this token's questions, so only this machine was checked")
		default:
			r.add(severity, machine, fix, "%s", c.Detail)
		}
	}
}

// checkResponse reports a server, cell or router that did not answer the leader.
func checkResponse(r *report, m *apiv1.Examined) {
	fix := "Start belay there, or run `belay doctor` there with BELAY_CONFIG set to the machine.json in its " +
		"data folder. If the machine is gone for good, `belay forget` it."
	if r.Cluster.GetOnHold() {
		fix += " That may end the restored store's hold, so do not do it in a drill."
	}
	switch {
	case m.GetVitals() != nil:
	case m.GetDrained():
		r.add(Note, machineName(m), "", "it is drained, and does not answer")
	case m.GetLost():
		r.add(Failure, machineName(m), fix, "it is lost: the servers do not hear from it")
	case m.GetPart() == apiv1.Part_PART_SERVER:
		r.add(Warning, machineName(m),
			"Check that it runs the leader's version, and that the servers reach each other "+
				"at their --api addresses. One that is gone for good drops out after a day.", "%s", m.GetSilence())
	case m.GetVersion() != r.leaderVersion():
		r.add(Warning, machineName(m),
			"Check that it runs. If it does, upgrade it, since it may be too old to be checked.",
			"%s", m.GetSilence())
	default:
		r.add(Failure, machineName(m), fix, "%s", m.GetSilence())
	}
}

// checkLoopbacks reports the cells that have a loopback address although other machines must reach them. A
// connectivity probe would not show that, since it would connect to the prober's own machine.
func checkLoopbacks(r *report) (flagged map[string]bool) {
	flagged = map[string]bool{}
	responding := r.responding()
	for _, cell := range responding {
		if ip, err := netip.ParseAddr(cell.GetIp()); err != nil || !ip.IsLoopback() || cell.GetDrained() {
			continue
		}
		var others []*apiv1.Examined
		for _, m := range responding {
			if m.GetPart() != apiv1.Part_PART_SERVER && m.GetVitals().GetNetwork() != cell.GetVitals().GetNetwork() {
				others = append(others, m)
			}
		}
		if len(others) > 0 {
			flagged[cell.GetName()] = true
			severity, names := rateUnreachable(others)
			r.add(severity, machineName(cell), "Give the cell an --ip that the other machines reach.",
				"its address %s is loopback, and so out of reach of %s", cell.GetIp(), names)
		}
	}
	return flagged
}

// checkConnectivity reports failed connectivity probes: one finding for each cell and cause, however many probers
// failed.
func checkConnectivity(r *report, known map[string]bool) {
	type path struct{ cell, address, cause string }
	failed := map[path][]*apiv1.Examined{}
	for _, m := range r.responding() {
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
		severity, names := rateUnreachable(failed[p])
		r.add(severity, "cell "+p.cell, "Let routers and cells connect to the cell's --ports at its --ip: "+
			"check that address, the routes and the firewalls.",
			"%s cannot connect to %s: %s", names, p.address, p.cause)
	}
}

// rateUnreachable rates and names the parts that cannot reach a cell. It is a failure if a router is among them, since
// cells call each other only for apps that refer to others.
func rateUnreachable(callers []*apiv1.Examined) (Severity, string) {
	var routers, cells []string
	for _, m := range callers {
		if m.GetPart() == apiv1.Part_PART_ROUTER {
			routers = append(routers, machineName(m))
		} else {
			cells = append(cells, machineName(m))
		}
	}
	if len(routers) == 0 {
		return Warning, firstFew(cells)
	}
	return Failure, firstFew(append(routers, cells...))
}
