package program

import (
	"context"
	"fmt"
	"os"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// exitError is a run step's exit code. Clients of the BBS API look for its wording.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("Exited with status %d", int(e)) }

func (e executor) runProcess(ctx context.Context, step *model.RunStep) error {
	user, home, err := e.LookupUser(step.GetUser())
	if err != nil {
		return err
	}
	setting := process.Setting{
		Dir:       process.Absolute(home, step.GetDir()),
		Env:       e.environment(step.GetEnv()),
		User:      user,
		Container: withRlimits(e.Container, step),
	}
	command, err := setting.Command(step.GetArgs())
	if err != nil {
		return err
	}
	// On the machine it has no tag of its own: by the instance's, the keeper finds it even if the supervisor is killed.
	options := process.Options{Stdio: [3]*os.File{e.null, e.stdout, e.stderr}}
	if step.GetQuiet() {
		options.Stdio = [3]*os.File{e.null, e.null, e.null}
	}
	if e.Container != nil || step.MaxOpenFiles == nil && step.MaxProcesses == nil {
		return e.await(ctx, command, options)
	}
	c := limitedCommand{Command: command, OpenFiles: step.MaxOpenFiles, Processes: step.MaxProcesses}
	return c.run(func(command process.Command, stdin *os.File) error {
		options.Stdio[0] = stdin
		return e.await(ctx, command, options)
	})
}

func (e executor) await(ctx context.Context, command process.Command, options process.Options) error {
	tree, err := e.reaper.Start(command, options)
	if err != nil {
		return err
	}
	e.spawned()
	if e.detached != nil && tree.Detached(ctx) {
		e.detached(tree)
		return nil
	}
	stops, cancel := process.StopWhen(ctx, e.StopSignal, e.StopTimeout)
	defer cancel()
	exit := tree.Wait(stops)
	e.recordKill(tree)
	if exit.Code != 0 {
		return exitError(exit.Code)
	}
	return nil
}

// environment lets a step set anything but the instance's own variables. A step may also point PORT at
// another port.
func (p Plan) environment(own map[string]string) []string {
	env := process.EnvMap(p.Env)
	for name, value := range own {
		if _, fixed := p.Variables[name]; !fixed || name == "PORT" {
			env[name] = model.Expand(value, p.Variables)
		}
	}
	return process.EnvList(env)
}
