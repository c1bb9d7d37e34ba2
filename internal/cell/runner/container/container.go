package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/errdefs"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

// Created is a container whose first process waits for Start.
type Created struct {
	process.Container
	IP netip.Addr
}

// Create makes a container, in place of any that an earlier try has left. If it fails, the caller removes what there
// is.
func (r *Runtime) Create(ctx context.Context, spec Spec) (created Created, _ error) {
	if err := r.Remove(ctx, spec.ID); err != nil {
		return created, err
	}
	created.Container = process.Container{
		ID:    spec.ID,
		State: filepath.Join(runcState, r.namespace),
		Dir:   r.stateDir(spec.ID),
	}
	if err := os.MkdirAll(created.Dir, 0o700); err != nil {
		return created, err
	}
	resolvers, relayed := r.resolverSettings(spec.Ports)
	for name, content := range map[string][]byte{
		"resolv.conf": resolvers,
		"hostname":    []byte(spec.Hostname + "\n"),
		hostsName:     nil,
	} {
		if err := rewrite(filepath.Join(created.Dir, name), content); err != nil {
			return created, err
		}
		spec.Mounts = append(slices.Clip(spec.Mounts), Mount{
			From: filepath.Join(created.Dir, name),
			To:   "/etc/" + name,
		})
	}
	err := r.call(ctx, func(ctx context.Context, conn *connection) error {
		created.Runc = conn.runc
		c, err := conn.NewContainer(ctx, spec.ID, client.WithImage(spec.Image.image),
			client.WithContainerLabels(spec.Labels),
			client.WithRuntime("io.containerd.runc.v2", &options.Options{BinaryName: conn.runc, Root: runcState}),
			client.WithSnapshotter(conn.snapshotter), client.WithNewSnapshot(spec.ID, spec.Image.image),
			client.WithNewSpec(spec.options(&created.BaseSpec)...))
		if err != nil {
			return fmt.Errorf("cannot make its container: %w", err)
		}
		task, err := c.NewTask(ctx, func(string) (cio.IO, error) {
			return streams{cio.Config{Stdout: spec.Stdout, Stderr: spec.Stderr}}, nil
		})
		if err != nil {
			return explainRunc(err)
		}
		created.Init, err = process.Identify(int(task.Pid()))
		if err != nil {
			return fmt.Errorf("cannot find its container's process, as when containerd itself is in a container: %w",
				err)
		}
		created.IP, err = r.attach(ctx, created.Container, spec.Ports)
		if err != nil {
			return fmt.Errorf("cannot give its container a network: %w", err)
		}
		return nil
	})
	if err != nil || !relayed {
		return created, err
	}
	if err := relayDNS(created.Container); err != nil {
		return created, fmt.Errorf("cannot relay its container's DNS queries: %w", err)
	}
	return created, nil
}

// streams has containerd's shim write to FIFOs that somebody else reads.
type streams struct{ config cio.Config }

func (s streams) Config() cio.Config { return s.config }
func (streams) Cancel()              {}
func (streams) Wait()                {}
func (streams) Close() error         { return nil }

// explainRunc shortens a failure of runc for the user. runc is another program, and containerd passes on only what it
// printed, so there is no typed error to look at. Only the wording depends on this.
func explainRunc(err error) error {
	text := strings.TrimSuffix(err.Error(), ": unknown")
	for _, layer := range []string{
		"runc create failed: ", "unable to start container process: ", "error during container init: ",
	} {
		if _, rest, found := strings.Cut(text, layer); found {
			text = rest
		}
	}
	if rest, found := strings.CutPrefix(text, "exec: "); found {
		program, _, _ := strings.Cut(rest, `": `)
		if strings.Contains(rest, "permission denied") {
			return fmt.Errorf(`%s" in its image is not a program that its user may run`, program)
		}
		return fmt.Errorf("the program %s\" is not in its image; check `command` and `entrypoint`", program)
	}
	return errors.New("cannot start its container: " + text)
}

func ignoreNotFound(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func (r *Runtime) withTask(ctx context.Context, id string, do func(context.Context, client.Task) error) error {
	return r.call(ctx, func(ctx context.Context, conn *connection) error {
		c, err := conn.LoadContainer(ctx, id)
		if err != nil {
			return err
		}
		task, err := c.Task(ctx, nil)
		if err != nil {
			return err
		}
		return do(ctx, task)
	})
}

// Start lets a container's first process run its command, unless it has done so.
func (r *Runtime) Start(ctx context.Context, id string) error {
	return r.withTask(ctx, id, func(ctx context.Context, task client.Task) error {
		if status, err := task.Status(ctx); err != nil || status.Status != client.Created {
			return err
		}
		if err := task.Start(ctx); err != nil {
			return explainRunc(err)
		}
		return nil
	})
}

// AwaitsStart reports whether a container's first process has yet to run its command.
func AwaitsStart(init process.Identity) bool {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", init.PID))
	return strings.HasSuffix(string(args), "runc\x00init\x00")
}

// Exit waits for the exit of a container's first process, which containerd keeps until Remove.
func (r *Runtime) Exit(ctx context.Context, id string) (exit *process.Exit, _ error) {
	err := r.withTask(ctx, id, func(ctx context.Context, task client.Task) error {
		exits, err := task.Wait(ctx)
		if err != nil {
			return err
		}
		code, _, err := (<-exits).Result()
		if err == nil {
			exit = process.ExitOfCode(int(code))
		}
		return err
	})
	return exit, err
}

// Remove kills a container if need be, and removes all that there is of it.
func (r *Runtime) Remove(ctx context.Context, id string) error {
	if err := r.Unpublish(ctx, id); err != nil {
		return err
	}
	err := r.call(ctx, func(ctx context.Context, conn *connection) error {
		c, err := conn.LoadContainer(ctx, id)
		if err != nil {
			// A snapshot is made before its container, and its lease may have yet to expire.
			return errors.Join(ignoreNotFound(err),
				ignoreNotFound(conn.SnapshotService(conn.snapshotter).Remove(ctx, id)))
		}
		if task, err := c.Task(ctx, nil); err == nil {
			if _, err := task.Delete(ctx, client.WithProcessKill); ignoreNotFound(err) != nil {
				return err
			}
		}
		if info, err := c.Info(ctx, client.WithoutRefreshedMetadata); err == nil {
			_ = markUsed(ctx, conn, info.Image, id) // At worst, the image is pruned sooner.
		}
		return ignoreNotFound(c.Delete(ctx, client.WithSnapshotCleanup))
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(r.stateDir(id))
}

// Published lists the containers that may have a network, without asking containerd.
func (r *Runtime) Published() (ids []string, _ error) {
	entries, err := os.ReadDir(r.dir())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

// List lists all of the cell's containers, those of earlier boots too.
func (r *Runtime) List(ctx context.Context) ([]string, error) {
	ids, unread := r.Published()
	err := r.call(ctx, func(ctx context.Context, conn *connection) error {
		containers, err := conn.ContainerService().List(ctx)
		for _, c := range containers {
			ids = append(ids, c.ID)
		}
		return err
	})
	slices.Sort(ids)
	return slices.Compact(ids), errors.Join(unread, err)
}
