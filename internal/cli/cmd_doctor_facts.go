package cli

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/cli/doctor"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/vitals"
)

const (
	// contactTimeout is longer than a server waits for a leader.
	contactTimeout = 9 * time.Second
	// examineTimeout allows for waiting behind another examination.
	examineTimeout = 30 * time.Second
)

func gatherFacts(ctx context.Context, dataDir string, listens []doctor.Listen) doctor.Facts {
	config, path, err := client.LocateConfig()
	f := doctor.Facts{
		Version:  buildinfo.Version(),
		Network:  vitals.Collect(ctx, nil, "/").GetNetwork(),
		NoConfig: errors.Is(err, client.ErrNoConfig),
	}
	if err == nil {
		_, err = token.Parse(config.Token)
	}
	switch {
	case f.NoConfig:
		f.Listens = tryListens(ctx, listens)
	case err != nil:
		f.ConfigProblem = err.Error()
	default:
		askServers(ctx, config, &f)
	}
	if f.Cluster == nil {
		f.Local = examineThisMachine(ctx, nearestFolder(cmp.Or(dataDir, path)))
	}
	return f
}

// askServers calls each server, and has the first that answers examine the cluster.
func askServers(ctx context.Context, config client.Config, f *doctor.Facts) {
	f.Contacts = make([]doctor.Contact, len(config.Addresses))
	var asking sync.WaitGroup
	for i, address := range config.Addresses {
		asking.Go(func() { _, _, f.Contacts[i] = examineVia(ctx, address, config.Token, true) })
	}
	asking.Wait()
	for i := 0; i < len(f.Contacts) && f.Cluster == nil; i++ {
		if f.Contacts[i].Fault == doctor.NoFault {
			f.Cluster, f.Skew, f.Contacts[i] = examineVia(ctx, config.Addresses[i], config.Token, false)
		}
	}
	isRouter := func(m *apiv1.Examined) bool { return m.GetPart() == apiv1.Part_PART_ROUTER }
	if f.Cluster != nil && !slices.ContainsFunc(f.Cluster.GetMachines(), isRouter) {
		f.Unrouted = routedApps(ctx, config)
	}
}

// routedApps names the apps that want a router, or none if the server has gone since it answered.
func routedApps(ctx context.Context, config client.Config) (names []string) {
	c, err := client.New(config)
	if err != nil {
		return nil
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	response, _ := c.Cluster.ListApps(ctx, &apiv1.ListAppsRequest{})
	for _, app := range response.GetApps() {
		if len(app.GetRoutes()) > 0 && app.GetInstances() > 0 && app.GetState() != apiv1.AppState_APP_STATE_DELETING {
			names = append(names, app.GetName())
		}
	}
	return names
}

func examineVia(
	ctx context.Context, address, bearer string, brief bool,
) (*apiv1.ExamineResponse, *apiv1.Skew, doctor.Contact) {
	c, err := client.New(client.Config{Addresses: []string{address}, Token: bearer})
	if err != nil {
		return nil, nil, doctor.Contact{Address: address, Fault: doctor.Refused, Detail: err.Error()}
	}
	defer c.Close()
	timeout := examineTimeout
	if brief {
		timeout = contactTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sent := time.Now()
	response, err := c.Cluster.Examine(ctx, &apiv1.ExamineRequest{Brief: brief})
	if err != nil {
		return nil, nil, failedContact(address, err)
	}
	return response, vitals.Skew(sent, response.GetClock(), time.Now()), doctor.Contact{Address: address}
}

func failedContact(address string, err error) doctor.Contact {
	c := doctor.Contact{Address: address, Fault: doctor.NoAnswer}
	c.Detail = strings.TrimPrefix(client.Explain(err), "cannot reach a server at "+address+": ")
	_, fromNetwork := errors.AsType[*net.OpError](err)
	outOfDate := outOfDateCertificate(err)
	switch code := connect.CodeOf(err); {
	case errors.Is(err, client.ErrOtherCluster):
		c.Fault = doctor.OtherCluster
	case outOfDate != nil && outOfDate.IsCA: // The server's own is checked first, so the two clocks agree.
		c.Fault = doctor.AuthorityOutOfDate
	case outOfDate != nil:
		c.Fault = doctor.ClockSkew
	case errors.Is(err, syscall.ECONNREFUSED):
		c.Fault = doctor.Refused
	case unreachable(err) && !fromNetwork && !errors.Is(err, context.DeadlineExceeded):
		c.Fault = doctor.NotBelay
	case code == connect.CodeUnauthenticated:
		c.Fault = doctor.UnknownToken
	case code == connect.CodePermissionDenied:
		c.Fault = doctor.LimitedToken
	case code == connect.CodeUnavailable && connect.IsWireError(err):
		c.Fault = doctor.NoLeader
	}
	return c
}

func tryListens(ctx context.Context, listens []doctor.Listen) []doctor.Listen {
	for i := range listens {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listens[i].Address)
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			listens[i].Problem = errno.Error()
			listens[i].Denied = errno == syscall.EACCES
		} else if err != nil {
			listens[i].Problem = err.Error()
		} else {
			_ = listener.Close()
		}
	}
	return listens
}

// nearestFolder is the folder that a path is in, or would be made in.
func nearestFolder(path string) string {
	path, _ = filepath.Abs(path)
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			break
		}
	}
	return path
}
