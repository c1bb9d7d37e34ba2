package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/belay-run/belay/test/app/journal"
)

// startChildren starts one child in the instance's process group, one in a session of its own, and one
// that also has no environment and no parent. Each ignores SIGTERM.
func (a app) startChildren() {
	for _, pid := range []int{spawn(false, "linger"), spawn(true, "linger"), spawn(true, "fork")} {
		a.record(journal.Entry{Kind: journal.Child, PID: pid})
	}
}

// spawn runs this program in a role, and returns the PID that it prints once it has settled.
func spawn(detach bool, role string) (pid int) {
	command := exec.Command("/proc/self/exe", role)
	if detach {
		command.Env, command.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	}
	stdout, err := command.StdoutPipe()
	must(err)
	must(command.Start())
	_, err = fmt.Fscan(stdout, &pid)
	must(err)
	if role == "fork" {
		must(command.Wait())
	}
	return pid
}

func runChild(args []string) {
	if args[0] == "fork" {
		fmt.Println(spawn(true, "linger"))
		return
	}
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	fmt.Println(os.Getpid())
	time.Sleep(time.Hour)
}
