package daemon

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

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
	cellOptions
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
