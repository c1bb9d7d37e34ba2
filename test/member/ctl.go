package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/belay-run/belay/test/member/witness"
)

// ctl runs a hook or a guard. None checks that it is safe to run: that is for belay to see to.
func (s self) ctl(command string, args []string) {
	run := witness.Detail{
		Command: command,
		Hook:    os.Getenv("BELAY_HOOK"),
		Reason:  os.Getenv("BELAY_STOP_REASON"),
		Due:     os.Getenv("BELAY_DUE"),
	}
	var held *os.File
	switch command {
	case witness.StopOrder, witness.MayStop:
	case witness.BeforeRemove, witness.BeforeStop:
		s.checkNoHookRuns(command + " began")
	default:
		held = s.lockHooks(syscall.LOCK_EX)
		if held == nil {
			s.fault(command + " began while another hook ran")
		}
		defer held.Close()
		s.look(&run)
	}
	// The switches are read first, so that a test which has seen the entry knows what this run does.
	hangs, refuses := s.on(witness.Hang(command)), s.on(witness.Refuse(command))
	s.tell(witness.Began, run)
	if hangs {
		child := exec.Command("/proc/self/exe", "linger", command)
		child.ExtraFiles, child.SysProcAttr = []*os.File{held}, &syscall.SysProcAttr{Setsid: true}
		must(child.Run())
	}
	if refuses {
		log.Print(witness.RefuseWords)
		os.Exit(69) //nolint:gocritic // The exit lets go of the lock.
	}

	var err error
	switch own := (peer{s.index, s.address}); command {
	case witness.SetPlugins:
		_, err = s.call(own, http.MethodPost, "/plugins", run.Plugins)
	case witness.BeforeStop:
		_, err = s.call(own, http.MethodPost, "/stopping", "")
	case witness.StopOrder:
		fmt.Println(firstDue(args, strings.Fields(run.Due)))
	}
	must(err)
	s.tell(witness.Passed, run)
}

// look asks every member how it is.
func (s self) look(run *witness.Detail) {
	roster := s.roster()
	run.Plugins, run.Wanted = s.file(witness.Plugins), roster.Instances
	for _, p := range roster.Members {
		if state, err := s.call(p, http.MethodGet, "/state", ""); err == nil {
			run.Saw = append(run.Saw, state)
		} else {
			run.Problem = err.Error()
		}
	}
}

func firstDue(groups, due []string) string {
	for _, group := range groups {
		if slices.ContainsFunc(strings.Split(group, ","),
			func(index string) bool { return slices.Contains(due, index) }) {
			return group
		}
	}
	return ""
}
