package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"io"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
)

// rpc names the API's methods, as in read(ctx, s, cluster.ListApps, request).
type rpc = apiv1.ClusterServiceClient

// session is one run of a command: where it prints, and whom it calls.
type session struct {
	out, errs *screen.Printer
	json      bool

	// Both are set by the first call, so that a wrong command line is reported even without a server.
	config client.Config
	client *client.Client
	// reachedServer says that there has been a server, which is then worth waiting for.
	reachedServer bool
	// history is the one that the last answer belongs to.
	history string
}

func newSession(stdout, stderr io.Writer) *session {
	return &session{out: screen.NewPrinter(stdout), errs: screen.NewPrinter(stderr)}
}

// action is the body of a command.
type action func(ctx context.Context, s *session, args []string) error

// define gives a command its body.
func define(command *cobra.Command, run action) *cobra.Command {
	if command.ValidArgsFunction == nil && command.ValidArgs == nil {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		s := newSession(command.OutOrStdout(), command.ErrOrStderr())
		defer s.close()
		if output := command.Flag("output"); output != nil {
			s.json = output.Value.String() == "json"
		}
		if err := run(command.Context(), s, args); err != nil {
			return err
		}
		return outputError(s.out.Err())
	}
	return command
}

// defineWithJSON is define for a command that has -o.
func defineWithJSON(command *cobra.Command, run action) *cobra.Command {
	addChoice(command, "output", "o", "text", "print the result as text or json", "text", "json")
	return define(command, run)
}

func (s *session) connect() (rpc, error) {
	if s.client == nil {
		var err error
		s.config, err = client.FindConfig()
		if err != nil {
			return nil, err
		}
		s.client, err = client.New(s.config)
		if err != nil {
			return nil, err
		}
	}
	return s.client.Cluster, nil
}

func (s *session) close() {
	if s.client != nil {
		s.client.Close()
	}
}

// progress is where news for people goes. It leaves stdout to JSON.
func (s *session) progress() *screen.Printer {
	if s.json {
		return s.errs
	}
	return s.out
}

func (s *session) warn(texts ...string) {
	for _, text := range texts {
		s.errs.Print(screen.Line{screen.Yellow.Text("belay: "), screen.Plain.Text(text)})
	}
}

func (s *session) note(text string) { s.errs.Print(screen.Line{screen.Dim.Text("belay: " + text)}) }

// method is a call of the API that has one answer.
type method[Request, Response any] func(rpc, context.Context, *Request) (*Response, error)

func call[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	api, err := s.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
	defer cancel()
	ctx, info := connect.NewClientContext(ctx)
	response, err := m(api, ctx, request)
	s.history = info.ResponseHeader().Get(apiv1.HistoryHeader)
	s.reachedServer = s.reachedServer || err == nil
	return response, err
}

// read makes a call that changes nothing.
func read[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	response, err := call(ctx, s, m, request)
	return response, withAdvice(err)
}

// readBeforeWrite is read for a command that goes on to change something, and that the user may stop first.
func readBeforeWrite[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	response, err := read(ctx, s, m, request)
	if err != nil && ctx.Err() != nil {
		return nil, interrupted(ctx, "the server's answer; nothing was changed")
	}
	return response, err
}

// write makes a call that changes something. It is never sent again: a lost answer leaves it open
// whether the change was stored, and the user is told so.
func write[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	const uncertain = "The change may or may not have been stored. `belay events` shows what was."
	response, err := call(ctx, s, m, request)
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		return nil, interrupted(ctx, "the server's answer\n"+uncertain)
	case client.Transient(err) && !unreachable(err) && !changedNothing(err):
		return nil, advise(err, uncertain)
	default:
		return nil, withAdvice(err)
	}
}

func unreachable(err error) bool {
	_, ok := errors.AsType[*client.UnreachableError](err)
	return ok
}

// outOfDateCertificate is the one of a server's chain that has expired or is not valid yet, or nil.
func outOfDateCertificate(err error) *x509.Certificate {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return invalid.Cert
	}
	return nil
}

func changedNothing(err error) bool {
	refusal, ok := errors.AsType[*connect.Error](err)
	return ok && refusal.Meta().Get(apiv1.UntouchedHeader) != ""
}

// withAdvice says what to do if the way to the server, and not the request, is at fault.
func withAdvice(err error) error {
	switch {
	case connect.CodeOf(err) == connect.CodeUnauthenticated && !errors.Is(err, client.ErrOtherCluster):
		return advise(err, "Set BELAY_CONFIG to a client.yaml from `belay token create --config`, "+
			"or to the one in the server's data folder.")
	case errors.Is(err, client.ErrOtherCluster):
		return advise(err, "Set BELAY_CONFIG to the client.yaml in this server's data folder.")
	case outOfDateCertificate(err) != nil:
		return advise(err, "Check the clocks of this machine and the server. `belay doctor` says more.")
	case unreachable(err):
		return advise(err, adviceToReach(err))
	default:
		return err
	}
}
