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

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/platform/textfile"
	"github.com/belay-run/belay/internal/server/certs"
)

// options are a daemon's components and its flags.
type options struct {
	server, cell bool
	// stopInstances says that Ctrl-C stops the cell's instances.
	stopInstances bool
	// bundle is what `belay up` applies once it has started.
	bundle manifest.Bundle

	dataDir                     string
	db, dbFile, keyFile         string
	api, http, https, health    string
	httpsPort                   uint16
	trustedProxies              []string
	acme                        certs.Account
	bbs, bbsCA, bbsCert, bbsKey string
	unrouteDelay                time.Duration
	joining                     joinOptions
	token, tokenFile            string
	metrics, accessLog          string
	logOptions
	cellOptions
}

func (o *options) addCommonFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data-dir", "",
		"the `DIR` for all that this process stores (default: belay in the XDG state folder)")
	flags.StringVar(&o.joining.name, "name", "", "this machine's `NAME` in the cluster (default: the host name)")
	flags.StringVar(&o.metrics, "metrics", "",
		"the `ADDR` on which Prometheus gets /metrics, in plain HTTP and with no token")
	flags.StringVar(&o.logFormat, "log-format", "text", "the log's `FORMAT`: text or json")
	flags.StringVar(&o.logLevel, "log-level", "info", "the least `LEVEL` that is logged: debug, info, warn or error")
}

func (o *options) addServerFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.api, "api", "127.0.0.1:7400", "the `ADDR` of the API, which is always TLS with a token")
	flags.StringVar(&o.db, "db", "", "the `URL` of a PostgreSQL database that several servers share (default: "+
		"$BELAY_DB, or SQLite in the data folder)")
	flags.StringVar(&o.dbFile, "db-file", "", "read the database's URL from this `FILE`")
	command.MarkFlagsMutuallyExclusive("db", "db-file")
	flags.StringVar(&o.keyFile, "key-file", "", "the `FILE` of the key that encrypts the store, "+
		"which a cluster's servers share (default: key in the data folder)")
	flags.StringVar(&o.bbs, "bbs", "", "the `ADDR` on which to serve Diego's BBS API, over mutual TLS")
	flags.StringVar(&o.bbsCA, "bbs-ca", "", "the `FILE` of the authority whose clients the BBS API lets in")
	flags.StringVar(&o.bbsCert, "bbs-cert", "", "the `FILE` of the BBS API's certificate")
	flags.StringVar(&o.bbsKey, "bbs-key", "", "the `FILE` of that certificate's key")
	flags.DurationVar(&o.unrouteDelay, "bbs-unroute-delay", 5*time.Second,
		"the `TIME` that Diego's own routers get to drop an instance before it is signalled")
}

func (o *options) addJoinFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&o.joining.addresses, "join", nil, "the `ADDR` of a server's API; needed only the first time")
	flags.StringVar(&o.token, "token", "", "a cell `TOKEN`; needed only the first time (default: $BELAY_TOKEN)")
	flags.StringVar(&o.tokenFile, "token-file", "", "read the token from this `FILE`")
	command.MarkFlagsMutuallyExclusive("token", "token-file")
}

func (o *options) addRouterFlags(command *cobra.Command, http string) {
	flags := command.Flags()
	flags.StringVar(&o.http, "http", http, "the `ADDR` on which the router takes HTTP")
	flags.StringVar(&o.https, "https", "", "the `ADDR` on which the router takes HTTPS")
	flags.Uint16Var(&o.httpsPort, "https-port", 0,
		"the `PORT` at which clients reach --https, for redirects, if something forwards it (default: its own)")
	flags.StringSliceVar(&o.trustedProxies, "trusted-proxy", nil,
		"a `CIDR` or address whose forwarded headers are believed; may be repeated")
	flags.StringVar(&o.health, "health", "",
		"the `ADDR` on which the router answers a load balancer's checks of /ready")
	flags.StringVar(&o.accessLog, "access-log", "",
		"append a line of JSON for each request to this `FILE`, or with - to stdout")
}

func (o *options) addACMEFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.acme.Email, "acme-email", "",
		"the `ADDRESS` of the account that orders certificates for tls: auto; giving it accepts the CA's terms")
	flags.StringVar(&o.acme.URL,
		"acme-url", "", "the `URL` of the CA's ACME directory (default: Let's Encrypt, once --acme-email is given)")
}

// hasRouter reports whether the daemon has a public router.
func (o *options) hasRouter() bool { return o.http != "" || o.https != "" }

// addressFlag is a flag whose value is a host and a port.
type addressFlag struct{ name, value string }

// listenFlags lists the addresses that the daemon is to listen on.
func (o *options) listenFlags() []addressFlag {
	all := []addressFlag{
		{"api", o.api}, {"http", o.http}, {"https", o.https}, {"health", o.health}, {"bbs", o.bbs},
		{"metrics", o.metrics},
	}
	return slices.DeleteFunc(all, func(f addressFlag) bool {
		required := f.name == "api" && o.server
		return f.value == "" && !required
	})
}

// check refuses bad addresses and names before anything is stored or started.
func (o *options) check() error {
	addresses := o.listenFlags()
	for _, address := range o.joining.addresses {
		addresses = append(addresses, addressFlag{"join", address})
	}
	for _, f := range addresses {
		host, port, err := net.SplitHostPort(f.value)
		_, badPort := strconv.ParseUint(port, 10, 16)
		if err != nil || badPort != nil || f.name == "join" && host == "" {
			return cli.Usagef("--%s: %s is not a host and a port, such as 127.0.0.1:7400", f.name, model.Quote(f.value))
		}
	}
	if err := o.checkRouter(); err != nil {
		return err
	}
	given := []string{o.bbs, o.bbsCA, o.bbsCert, o.bbsKey}
	if slices.Contains(given, "") && strings.Join(given, "") != "" {
		return cli.Usagef("the BBS API is served only over mutual TLS, " +
			"so it needs all of --bbs, --bbs-ca, --bbs-cert and --bbs-key")
	}
	if o.unrouteDelay < 0 || o.unrouteDelay > time.Hour {
		return cli.Usagef("--bbs-unroute-delay: give from 0s to 1h, not %s", o.unrouteDelay)
	}
	if o.joining.name != "" {
		if err := model.ValidateMachineName(o.joining.name); err != nil {
			return cli.Usagef("--name: %v", err)
		}
	}
	return nil
}

func (o *options) checkRouter() error {
	switch err := o.acme.Validate(); {
	case err != nil:
		return cli.Usagef("%v", err)
	case o.httpsPort != 0 && o.https == "":
		return cli.Usagef("--https-port says where --https is reached, so it needs --https")
	case o.hasRouter():
		return nil
	case o.health != "":
		return cli.Usagef("--health speaks for a router, so it needs --http or --https")
	case len(o.trustedProxies) > 0:
		return cli.Usagef("--trusted-proxy is for a router, so it needs --http or --https")
	case o.acme != certs.Account{} && !o.server:
		return cli.Usagef("--acme-email and --acme-url are for a server or a router; give them to one, or add --https")
	default:
		return nil
	}
}

// parseRanges reads the values of a flag that takes addresses and CIDR ranges.
func parseRanges(flag string, texts []string) (ranges []netip.Prefix, _ error) {
	for _, text := range texts {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if ip, bad := netip.ParseAddr(text); bad == nil {
			prefix, err = ip.Prefix(ip.BitLen())
		}
		if err != nil {
			return nil, cli.Usagef("--%s: %s is not an address or a CIDR range, such as 10.0.0.0/8",
				flag, model.Quote(text))
		}
		// Peers are compared in their IPv4 form.
		if ip := prefix.Addr(); ip.Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(ip.Unmap(), prefix.Bits()-96)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

// secretSetting reads one of secretFlags from its --NAME-file flag, from the flag itself, or else from its variable.
// It also returns which of them it was.
func secretSetting(flag, value, file string) (text, source string, _ error) {
	switch {
	case file != "":
		data, err := textfile.Read(file)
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
		return os.Getenv(secretFlags[flag]), secretFlags[flag], nil
	}
}

// joinToken returns the token from the flags or the environment, or nil if there is none.
func (o *options) joinToken() (*token.Token, error) {
	text, source, err := secretSetting("token", o.token, o.tokenFile)
	if text == "" {
		return nil, err
	}
	t, err := token.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &t, nil
}
