package daemon

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/vitals"
)

// cellOptions are the flags that say what a cell offers.
type cellOptions struct {
	// cellConfig has the flags that need no parsing. parseCellFlags adds the others.
	cellConfig cell.Config

	ip, memory         string
	ports, disk        string
	stacks             []string
	containerd, subnet string
	defaultUser        string
	allowFrom          []string
}

func (o *cellOptions) addCellFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.ip, "ip", "",
		"the `IP` at which instances are reached (default: the one that reaches the server)")
	flags.StringVar(&o.memory, "memory", "", "the `SIZE` of memory on offer, such as 8G (default: the machine's)")
	flags.StringVar(&o.cellConfig.Zone, "zone", "", "this cell's `ZONE`; an app is spread over zones")
	flags.StringSliceVar(&o.cellConfig.Tags, "tag", nil, "a `TAG` that apps may ask for; may be repeated")
	flags.StringVar(&o.defaultUser, "default-user", "",
		"the `USER` who runs a process app that names none (default: "+appAccount+
			", or nobody; you, if started by hand on loopback)")
	flags.StringVar(&o.ports, "ports", fmt.Sprintf("%d-%d", vitals.FirstPort, vitals.LastPort),
		"the `RANGE` of ports for instances")
	flags.StringVar(&o.disk, "disk", "",
		"the `SIZE` of disk on offer to Diego's apps and tasks (default: the data folder's file system)")
	flags.StringArrayVar(&o.stacks, "stack", nil, "run Diego's preloaded:NAME in an image, given as `NAME=IMAGE`, "+
		"or with NAME=host as plain processes; may be repeated")
	flags.StringVar(&o.containerd, "containerd", "",
		"containerd's `SOCKET`, or off (default: $CONTAINERD_ADDRESS, or "+container.DefaultSocket+")")
	flags.StringVar(&o.subnet, "container-subnet", container.DefaultSubnet,
		"the `CIDR` of the containers' own addresses, which no network of this machine may use")
	flags.DurationVar(&o.cellConfig.KeepImages, "keep-images", 48*time.Hour,
		"the `TIME` for which an unused image is kept")
	flags.StringSliceVar(&o.allowFrom, "allow-from", nil,
		"a `CIDR` or address outside the cluster that may connect to instances; "+
			"may be repeated, and 0.0.0.0/0 turns the filter off (default: $BELAY_ALLOW_FROM)")
}

// parseCellFlags checks the flags, and puts them into cellConfig. The IP is left invalid if the flags name none.
func (o *cellOptions) parseCellFlags() (err error) {
	c := &o.cellConfig
	if o.ip != "" {
		c.IP, err = netip.ParseAddr(o.ip)
		if err != nil || c.IP.IsUnspecified() {
			return cli.Usagef("--ip: %s is not one address of this machine, such as 10.0.0.2", model.Quote(o.ip))
		}
		c.IP = c.IP.Unmap()
	}
	c.Memory, err = o.parseMemory()
	if err != nil {
		return err
	}
	if c.Zone != "" {
		if err := model.ValidateLabel("zone", c.Zone); err != nil {
			return cli.Usagef("--zone: %v", err)
		}
	}
	for _, tag := range c.Tags {
		if err := model.ValidateLabel("tag", tag); err != nil {
			return cli.Usagef("--tag: %v", err)
		}
	}
	if o.disk != "" {
		c.Disk, err = model.ParseSize(o.disk)
		if err != nil {
			return cli.Usagef("--disk: %v", err)
		}
	}
	if err := cmp.Or(o.parseContainerFlags(c), o.parseStacks(c), o.checkDefaultUser()); err != nil {
		return err
	}

	from, to, _ := strings.Cut(o.ports, "-")
	first, badFirst := strconv.ParseUint(from, 10, 16)
	last, badLast := strconv.ParseUint(to, 10, 16)
	if badFirst != nil || badLast != nil || first == 0 || first > last {
		return cli.Usagef("--ports: %s is not a range of ports, such as 20000-29999", model.Quote(o.ports))
	}
	c.FirstPort = int32(first)
	c.LastPort = int32(last)
	c.Filtering, err = parseAllowFrom(o.allowFrom)
	return err
}

func (o *cellOptions) parseContainerFlags(c *cell.Config) (err error) {
	socket := cmp.Or(o.containerd, os.Getenv("CONTAINERD_ADDRESS"), container.DefaultSocket)
	socket = strings.TrimPrefix(socket, "unix://")
	if socket != "off" {
		c.Containerd, err = filepath.Abs(socket)
		if err != nil {
			return err
		}
	}
	subnet, err := netip.ParsePrefix(o.subnet)
	usable := subnet.Addr().Is4() && subnet.Addr().IsGlobalUnicast() && subnet.Bits() >= 8 && subnet.Bits() <= 28
	if err != nil || !usable {
		return cli.Usagef("--container-subnet: %s is not an IPv4 subnet from /8 to /28, such as %s",
			model.Quote(o.subnet), container.DefaultSubnet)
	}
	if c.KeepImages < 0 {
		return cli.Usagef("--keep-images: %s is negative", c.KeepImages)
	}
	c.ContainerSubnet = subnet.Masked()
	return nil
}

func (o *cellOptions) parseStacks(c *cell.Config) error {
	c.StackImages = map[string]string{}
	for _, stack := range o.stacks {
		name, image, _ := strings.Cut(stack, "=")
		switch {
		case image == "":
			return cli.Usagef("--stack: %s is neither NAME=IMAGE nor NAME=host", model.Quote(stack))
		case slices.Contains(c.Stacks, name):
			return cli.Usagef("--stack: %s is given twice", model.Quote(name))
		case image != "host":
			if err := model.ValidateImageName(image); err != nil {
				return cli.Usagef("--stack: %v", err)
			}
			c.StackImages[name] = image
		}
		if err := model.ValidateLabel("stack", name); err != nil {
			return cli.Usagef("--stack: %v", err)
		}
		c.Stacks = append(c.Stacks, name)
	}
	return nil
}

func (o *cellOptions) parseMemory() (int64, error) {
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
