// Package vitals gathers what a process can see of its machine, for package doctor to judge. It builds for macOS too.
package vitals

import (
	"context"
	"errors"
	"net"
	"os"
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
	// dialPatience leaves room for one lost packet, and errandsPatience bounds all of a call's errands.
	dialPatience    = 1500 * time.Millisecond
	errandsPatience = 2 * dialPatience
	dialsAtOnce     = 256
)

// Collect looks at the machine and the disk of a folder, and runs the errands of a call, which may be nil.
func Collect(ctx context.Context, call *apiv1.VitalsCall, dir string) *apiv1.Vitals {
	v := &apiv1.Vitals{
		Version: buildinfo.Version(),
		Clock:   &apiv1.Clock{Asked: timestamppb.Now()},
		Disks:   []*apiv1.Disk{Disk(dir)},
	}
	if namespace, err := os.Readlink("/proc/self/ns/net"); err == nil {
		v.Network = setting("kernel/random/boot_id") + " " + namespace
	}
	v.Ephemeral = Ephemeral()
	v.Errands, v.Unreached = run(ctx, call.GetErrands())
	v.Clock.Answered = timestamppb.Now()
	return v
}

func setting(name string) string {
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
	disk.Size, disk.Free = info.Blocks*uint64(info.Bsize), info.Bavail*uint64(info.Bsize)
	disk.Inodes, disk.FreeInodes, disk.ReadOnly = info.Files, info.Ffree, info.Flags&readOnly != 0
	return disk
}

// Skew compares another machine's clock with the times at which this one asked and heard, as NTP does.
func Skew(asked time.Time, theirs *apiv1.Clock, heard time.Time) *apiv1.Skew {
	if theirs == nil {
		return nil
	}
	there, back := theirs.GetAsked().AsTime().Sub(asked), theirs.GetAnswered().AsTime().Sub(heard)
	return &apiv1.Skew{Ahead: durationpb.New(there/2 + back/2), Doubt: durationpb.New((there - back).Abs() / 2)}
}

// run leaves out the errands for which there is no time.
func run(ctx context.Context, errands []*apiv1.Errand) (ran int32, unreached []*apiv1.Unreached) {
	causes, lastStart := make([]string, len(errands)), time.Now().Add(errandsPatience-dialPatience)
	var dials errgroup.Group
	dials.SetLimit(dialsAtOnce)
	for i, errand := range errands {
		if time.Now().After(lastStart) {
			break
		}
		ran++
		dials.Go(func() error {
			causes[i] = reach(ctx, errand)
			return nil
		})
	}
	_ = dials.Wait() // None fails.
	for i, cause := range causes {
		if cause != "" {
			unreached = append(unreached, &apiv1.Unreached{Errand: errands[i], Cause: cause})
		}
	}
	return ran, unreached
}

func reach(ctx context.Context, errand *apiv1.Errand) (cause string) {
	conn, err := (&net.Dialer{Timeout: dialPatience}).DialContext(ctx, "tcp", errand.GetAddress())
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		_ = conn.Close()
		return ""
	case errno == syscall.ECONNREFUSED && errand.GetInstance() == "":
		return ""
	case isErrno:
		return errno.Error()
	default:
		return "no answer"
	}
}
