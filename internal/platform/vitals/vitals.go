// Package vitals gathers what a process can see of its machine, for package doctor to judge. It builds for macOS too.
package vitals

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/platform/buildinfo"
)

const (
	// dialTimeout leaves room for one lost packet, and probesTimeout bounds all of a call's connectivity probes.
	dialTimeout        = 1500 * time.Millisecond
	probesTimeout      = 2 * dialTimeout
	maxConcurrentDials = 256
)

// Collect looks at the machine and the disk of a folder, and runs the connectivity probes of a call, which may be nil.
func Collect(ctx context.Context, call *apiv1.VitalsCall, dir string) *apiv1.Vitals {
	v := &apiv1.Vitals{
		Version: buildinfo.Version(),
		Clock:   &apiv1.Clock{Asked: timestamppb.Now()},
		Disks:   []*apiv1.Disk{Disk(dir)},
	}
	if namespace, err := os.Readlink("/proc/self/ns/net"); err == nil {
		v.Network = sysctl("kernel/random/boot_id") + " " + namespace
	}
	v.Ephemeral = Ephemeral()
	v.Errands, v.Unreached = runProbes(ctx, call.GetErrands())
	v.Clock.Answered = timestamppb.Now()
	return v
}

func sysctl(name string) string {
	text, _ := os.ReadFile("/proc/sys/" + name) // Only Linux has them.
	return strings.TrimSpace(string(text))
}

// Disk measures the file system of a folder. Free is what any user may take.
func Disk(dir string) *apiv1.Disk {
	const readOnly = 1 // ST_RDONLY on Linux, and MNT_RDONLY on macOS.
	var info unix.Statfs_t
	disk := &apiv1.Disk{Path: strings.ToValidUTF8(dir, "\uFFFD")}
	if err := unix.Statfs(dir, &info); err != nil {
		disk.Problem = err.Error()
		return disk
	}
	disk.Size = info.Blocks * uint64(info.Bsize)
	disk.Free = info.Bavail * uint64(info.Bsize)
	disk.Inodes = info.Files
	disk.FreeInodes = info.Ffree
	disk.ReadOnly = info.Flags&readOnly != 0
	return disk
}

// Skew compares another machine's clock with the times at which this one sent its request and got the response, as NTP
// does.
func Skew(sent time.Time, theirs *apiv1.Clock, received time.Time) *apiv1.Skew {
	if theirs == nil {
		return nil
	}
	there := theirs.GetAsked().AsTime().Sub(sent)
	back := theirs.GetAnswered().AsTime().Sub(received)
	return &apiv1.Skew{Ahead: durationpb.New(there/2 + back/2), Doubt: durationpb.New((there - back).Abs() / 2)}
}

// runProbes skips the probes for which there is no time.
func runProbes(ctx context.Context, probes []*apiv1.Errand) (ran int32, unreached []*apiv1.Unreached) {
	unreached = make([]*apiv1.Unreached, len(probes))
	lastStart := time.Now().Add(probesTimeout - dialTimeout)
	var dials errgroup.Group
	dials.SetLimit(maxConcurrentDials)
	for i, probe := range probes {
		if time.Now().After(lastStart) {
			break
		}
		ran++
		dials.Go(func() error {
			if cause := tryConnect(ctx, probe); cause != "" {
				unreached[i] = &apiv1.Unreached{Errand: probe, Cause: cause}
			}
			return nil
		})
	}
	_ = dials.Wait() // None fails.
	return ran, slices.DeleteFunc(unreached, func(u *apiv1.Unreached) bool { return u == nil })
}

func tryConnect(ctx context.Context, probe *apiv1.Errand) (cause string) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", probe.GetAddress())
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		_ = conn.Close()
		return ""
	case errno == syscall.ECONNREFUSED && probe.GetInstance() == "":
		return ""
	case isErrno:
		return errno.Error()
	default:
		return "no answer"
	}
}
