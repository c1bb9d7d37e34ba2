package daemon

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/model"
)

// cellOptions are the flags that say what a cell offers.
type cellOptions struct {
	ip, memory, zone string
	tags             []string
	ports, disk      string
	stacks           []string
}

func (o *cellOptions) addCellFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.ip, "ip", "", "the `IP` at which instances are reached (default: the one that reaches the server)")
	flags.StringVar(&o.memory, "memory", "", "the `SIZE` of memory on offer, such as 8G (default: the machine's)")
	flags.StringVar(&o.zone, "zone", "", "this cell's `ZONE`; an app is spread over zones")
	flags.StringSliceVar(&o.tags, "tag", nil, "a `TAG` that apps may ask for; may be repeated")
	flags.StringVar(&o.ports, "ports", "20000-29999", "the `RANGE` of ports for instances")
	flags.StringVar(&o.disk, "disk", "", "the `SIZE` of disk on offer to Diego's apps and tasks (default: the data folder's file system)")
	flags.StringArrayVar(&o.stacks, "stack", nil, "run Diego's preloaded:NAME as plain processes, given as `NAME=host`; may be repeated")
}

// offer is what the flags say of the cell. Its IP is left invalid if they name none.
func (o *cellOptions) offer() (cell.Config, error) {
	c := cell.Config{Zone: o.zone, Tags: o.tags}
	var err error
	if o.ip != "" {
		if c.IP, err = netip.ParseAddr(o.ip); err != nil || c.IP.IsUnspecified() {
			return c, cli.Usagef("--ip: %s is not one address of this machine, such as 10.0.0.2", model.Quote(o.ip))
		}
		c.IP = c.IP.Unmap()
	}
	if c.Memory, err = o.memoryOnOffer(); err != nil {
		return c, err
	}
	if o.zone != "" {
		if err := model.ValidateLabel("zone", o.zone); err != nil {
			return c, cli.Usagef("--zone: %v", err)
		}
	}
	for _, tag := range o.tags {
		if err := model.ValidateLabel("tag", tag); err != nil {
			return c, cli.Usagef("--tag: %v", err)
		}
	}
	if o.disk != "" {
		if c.Disk, err = model.ParseSize(o.disk); err != nil {
			return c, cli.Usagef("--disk: %v", err)
		}
	}
	for _, stack := range o.stacks {
		name, runner, _ := strings.Cut(stack, "=")
		if runner != "host" {
			return c, cli.Usagef("--stack: %s is not NAME=host; this version of belay runs a stack only as plain processes", model.Quote(stack))
		}
		if err := model.ValidateLabel("stack", name); err != nil {
			return c, cli.Usagef("--stack: %v", err)
		}
		c.Stacks = append(c.Stacks, name)
	}

	from, to, _ := strings.Cut(o.ports, "-")
	first, badFirst := strconv.ParseUint(from, 10, 16)
	last, badLast := strconv.ParseUint(to, 10, 16)
	if badFirst != nil || badLast != nil || first == 0 || first > last {
		return c, cli.Usagef("--ports: %s is not a range of ports, such as 20000-29999", model.Quote(o.ports))
	}
	c.FirstPort, c.LastPort = int32(first), int32(last)
	return c, nil
}

func (o *cellOptions) memoryOnOffer() (int64, error) {
	if o.memory == "" {
		var info unix.Sysinfo_t
		if err := unix.Sysinfo(&info); err != nil {
			return 0, fmt.Errorf("find this machine's memory: %w; give it with --memory", err)
		}
		return wholeMebibytes(int64(info.Totalram) * int64(info.Unit)), nil
	}
	size, err := model.ParseSize(o.memory)
	if err != nil {
		return 0, cli.Usagef("--memory: %v", err)
	}
	if size <= 0 {
		return 0, cli.Usagef("--memory: a cell must offer some memory")
	}
	return size, nil
}

func wholeMebibytes(size int64) int64 { return size >> 20 << 20 }
