package daemon

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/token"
)

// options are a daemon's parts and its flags. It has a router if http is set.
type options struct {
	server, cell bool
	// stopInstances says that Ctrl-C stops the cell's instances.
	stopInstances bool

	dataDir, name               string
	db, dbFile, keyFile         string
	api, http, health           string
	bbs, bbsCA, bbsCert, bbsKey string
	unrouteDelay                time.Duration
	join                        []string
	token, tokenFile            string
	ip, memory, zone            string
	tags                        []string
	ports, disk                 string
	stacks                      []string
}

func (o *options) addCommonFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data-dir", "", "the `DIR` for all that this process stores (default: belay in the XDG state folder)")
	flags.StringVar(&o.name, "name", "", "this machine's `NAME` in the cluster (default: the host name)")
}

func (o *options) addServerFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.api, "api", "127.0.0.1:7400", "the `ADDR` of the API, which is always TLS with a token")
	flags.StringVar(&o.db, "db", "", "the `URL` of a PostgreSQL database that several servers share (default: $BELAY_DB, or SQLite in the data folder)")
	flags.StringVar(&o.dbFile, "db-file", "", "read the database's URL from this `FILE`")
	command.MarkFlagsMutuallyExclusive("db", "db-file")
	flags.StringVar(&o.keyFile, "key-file", "", "the `FILE` of the key that encrypts the store, which a cluster's servers share (default: key in the data folder)")
	flags.StringVar(&o.bbs, "bbs", "", "the `ADDR` on which to serve Diego's BBS API, over mutual TLS")
	flags.StringVar(&o.bbsCA, "bbs-ca", "", "the `FILE` of the authority whose clients the BBS API lets in")
	flags.StringVar(&o.bbsCert, "bbs-cert", "", "the `FILE` of the BBS API's certificate")
	flags.StringVar(&o.bbsKey, "bbs-key", "", "the `FILE` of that certificate's key")
	flags.DurationVar(&o.unrouteDelay, "bbs-unroute-delay", 5*time.Second, "the `TIME` that Diego's own routers get to drop an instance before it is signalled")
}

func (o *options) addJoinFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&o.join, "join", nil, "the `ADDR` of a server's API; needed only the first time")
	flags.StringVar(&o.token, "token", "", "a cell `TOKEN`; needed only the first time (default: $BELAY_TOKEN)")
	flags.StringVar(&o.tokenFile, "token-file", "", "read the token from this `FILE`")
	command.MarkFlagsMutuallyExclusive("token", "token-file")
}

func (o *options) addCellFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.ip, "ip", "", "the `IP` at which instances are reached (default: the one that reaches the server)")
	flags.StringVar(&o.memory, "memory", "", "the `SIZE` of memory on offer, such as 8G (default: the machine's)")
	flags.StringVar(&o.zone, "zone", "", "this cell's `ZONE`; an app is spread over zones")
	flags.StringSliceVar(&o.tags, "tag", nil, "a `TAG` that apps may ask for; may be repeated")
	flags.StringVar(&o.ports, "ports", "20000-29999", "the `RANGE` of ports for instances")
	flags.StringVar(&o.disk, "disk", "", "the `SIZE` of disk on offer to Diego's apps and tasks (default: the data folder's file system)")
	flags.StringArrayVar(&o.stacks, "stack", nil, "run Diego's preloaded:NAME as plain processes, given as `NAME=host`; may be repeated")
}

func (o *options) addRouterFlags(command *cobra.Command, http string) {
	command.Flags().StringVar(&o.http, "http", http, "the `ADDR` on which the router takes HTTP")
	command.Flags().StringVar(&o.health, "health", "", "the `ADDR` on which the router answers a load balancer's checks of /ready")
}

// check refuses bad addresses and names before anything is stored or started.
func (o *options) check() error {
	type flag struct{ name, value string }
	addresses := []flag{{"api", o.api}, {"http", o.http}, {"health", o.health}, {"bbs", o.bbs}}
	for _, address := range o.join {
		addresses = append(addresses, flag{"join", address})
	}
	for _, f := range addresses {
		if f.value == "" && f.name != "join" && (f.name != "api" || !o.server) {
			continue
		}
		host, port, err := net.SplitHostPort(f.value)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || f.name == "join" && host == "" {
			return cli.Usagef("--%s: %s is not a host and a port, such as 127.0.0.1:7400", f.name, model.Quote(f.value))
		}
	}
	if o.health != "" && o.http == "" {
		return cli.Usagef("--health speaks for a router, so it needs --http")
	}
	if given := []string{o.bbs, o.bbsCA, o.bbsCert, o.bbsKey}; slices.Contains(given, "") && strings.Join(given, "") != "" {
		return cli.Usagef("the BBS API is served only over mutual TLS, so it needs all of --bbs, --bbs-ca, --bbs-cert and --bbs-key")
	}
	if o.unrouteDelay < 0 || o.unrouteDelay > time.Hour {
		return cli.Usagef("--bbs-unroute-delay: give from 0s to 1h, not %s", o.unrouteDelay)
	}
	if o.name != "" {
		if err := model.ValidateMachineName(o.name); err != nil {
			return cli.Usagef("--name: %v", err)
		}
	}
	return nil
}

// secretSetting returns what a flag says, or the file that its twin names, or else the environment, and
// which of them it was. The last two keep a secret out of `ps`.
func secretSetting(flag, value, file, variable string) (text, source string, _ error) {
	switch {
	case file != "":
		data, err := os.ReadFile(file)
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		}
		text = strings.TrimSpace(string(data))
		if err == nil && text == "" {
			err = fmt.Errorf("%s is empty", file)
		}
		if err != nil {
			return "", "", fmt.Errorf("--%s-file: %w", flag, err)
		}
		return text, file, nil
	case value != "":
		return value, "--" + flag, nil
	default:
		return os.Getenv(variable), variable, nil
	}
}

// joinToken returns the token from the flags or the environment, or nil if there is none.
func (o *options) joinToken() (*token.Token, error) {
	text, source, err := secretSetting("token", o.token, o.tokenFile, "BELAY_TOKEN")
	if text == "" {
		return nil, err
	}
	t, err := token.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &t, nil
}

// offer is what the flags say of the cell. Its IP is left invalid if they name none.
func (o *options) offer() (cell.Config, error) {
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

func (o *options) memoryOnOffer() (int64, error) {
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
