// Command member is the stateful app of the end-to-end tests. It keeps data on its volume under a lock, calls
// its peers by name, and exits the moment it gets SIGTERM. `member ctl COMMAND` is its hooks and guards.
// Package witness says how to direct it, and what it records.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/member/witness"
)

// self is what a member and the commands beside it are told.
type self struct {
	dir, app, instance, address string
	index                       int
}

func main() {
	log.SetFlags(0)
	s := self{
		dir: os.Getenv(steer.Dir), app: os.Getenv("BELAY_APP"), instance: os.Getenv("BELAY_INSTANCE"),
		address: os.Getenv("BELAY_ADDRESS"), index: number("BELAY_INDEX"),
	}
	switch args := os.Args[1:]; {
	case len(args) == 0:
		s.serve()
	case len(args) > 1 && args[0] == "ctl":
		s.ctl(args[1], args[2:])
	case len(args) == 2 && args[0] == "linger":
		s.awaitOff(witness.Hang(args[1]))
	default:
		log.Fatal("usage: member [ctl COMMAND [ARG...]]")
	}
}

func (s self) on(sw steer.Switch) bool {
	return sw.On(s.dir, s.app, s.instance, steer.Slot(s.app, strconv.Itoa(s.index)))
}

func (s self) awaitOff(sw steer.Switch) {
	for s.on(sw) {
		time.Sleep(25 * time.Millisecond)
	}
}

func (s self) record(entry journal.Entry) {
	entry.Time, entry.App, entry.Index, entry.Instance, entry.PID = time.Now(), s.app, s.index, s.instance, os.Getpid()
	must(journal.Append(s.dir, entry))
}

func (s self) tell(kind journal.Kind, detail witness.Detail) {
	text, err := json.Marshal(detail)
	must(err)
	s.record(journal.Entry{Kind: kind, Detail: text})
}

func (s self) fault(problem string) { s.tell(witness.Fault, witness.Detail{Problem: problem}) }

// file reads one of those that belay renders, which must always be there.
func (s self) file(name string) string {
	content, err := os.ReadFile(filepath.Join(os.Getenv("BELAY_FILES"), name))
	if err != nil {
		s.fault(err.Error())
	}
	return string(content)
}

// number reads a variable, and gives zero for one that is not set.
func number(variable string) int {
	n, _ := strconv.Atoi(os.Getenv(variable))
	return n
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
