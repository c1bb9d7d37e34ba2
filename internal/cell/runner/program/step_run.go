package program

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// exitError is a run step's exit code. Clients of the BBS API look for its wording.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("Exited with status %d", int(e)) }

func (p performer) runProcess(ctx context.Context, step *model.RunStep) error {
	user, home, err := p.Account(step.GetUser())
	if err != nil {
		return err
	}
	setting := process.Setting{
		Dir:  absolute(home, step.GetDir()),
		Env:  p.environment(step.GetEnv()),
		User: user,
		Box:  limited(p.Box, step),
	}
	command, err := setting.Command(step.GetArgs())
	if err != nil {
		return err
	}
	// On the machine it has no tag of its own: by the instance's, the keeper finds it even if the supervisor is killed.
	options := process.Options{Stdio: [3]*os.File{p.null, p.stdout, p.stderr}}
	if step.GetQuiet() {
		options.Stdio = [3]*os.File{p.null, p.null, p.null}
	}
	if p.Box != nil || step.MaxOpenFiles == nil && step.MaxProcesses == nil {
		return p.await(ctx, command, options)
	}
	c := confinement{Command: command, OpenFiles: step.MaxOpenFiles, Processes: step.MaxProcesses}
	return c.run(func(command process.Command, stdin *os.File) error {
		options.Stdio[0] = stdin
		return p.await(ctx, command, options)
	})
}

func (p performer) await(ctx context.Context, command process.Command, options process.Options) error {
	tree, err := p.reaper.Start(command, options)
	if err != nil {
		return err
	}
	p.spawned()
	if p.detached != nil && tree.Detached(ctx) {
		p.detached(tree)
		return nil
	}
	stops, cancel := process.StopWhen(ctx, p.StopSignal, p.StopTimeout)
	defer cancel()
	exit := tree.Wait(stops)
	p.noteKill(tree)
	if exit.Code != 0 {
		return exitError(exit.Code)
	}
	return nil
}

func absolute(home, path string) string {
	switch {
	case path == "":
		return home
	case filepath.IsAbs(path):
		return path
	}
	return strings.TrimSuffix(home, "/") + "/" + path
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
