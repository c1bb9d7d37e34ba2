package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/dashboard"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
)

type dashboardFlags struct {
	site   dashboardSite
	noOpen bool
}

func dashboardCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "dashboard",
		Short: "Watch and steer the cluster in a browser",
		Long: `Serve the dashboard until Ctrl-C, and open it in a browser.

It prints a link that logs in once, and acts with this command's own token. Others log
in with an admin, deploy or read token, and can do what that can. An address other than
loopback needs TLS: give --tls-cert and --tls-key, or the https --url of a proxy in front.`,
		Example: `  belay dashboard
  belay dashboard --no-open --listen 10.0.0.5:7480 --tls-cert dash.pem --tls-key dash.key`,
	}
	var f dashboardFlags
	flags := command.Flags()
	flags.StringVar(&f.site.listen, "listen", "",
		"listen on `ADDR` (default "+defaultDashboardAddress+", or a free port if that is taken)")
	flags.StringVar(&f.site.url, "url", "", "the `URL` at which browsers reach it, if that has a host name")
	flags.StringVar(&f.site.certFile, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`")
	flags.StringVar(&f.site.keyFile, "tls-key", "", "the `FILE` that has that certificate's key")
	flags.BoolVar(&f.noOpen, "no-open", false, "only print the link")
	return define(command, f.run)
}

func (f *dashboardFlags) run(ctx context.Context, s *session, _ []string) error {
	if err := f.site.check(); err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	viewer, err := read(ctx, s, rpc.GetViewer, &apiv1.GetViewerRequest{})
	if err != nil {
		return err
	}
	listener, base, err := f.site.open()
	if err != nil {
		return err
	}
	handler := dashboard.New(s.config, f.site.hasHost)
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    client.CallTimeout,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 64 << 10,
		// A browser that distrusts the certificate would fill the terminal.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	defer server.Close()
	defer handler.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	printLink := func() string {
		link := base + "/#login=" + handler.NewCode()
		s.out.Print(screen.Line{plain("login      "), screen.Cyan.Text(link)})
		return link
	}
	s.out.Printf("dashboard  %s", base)
	link := printLink()
	s.notef(
		"the link logs in once, within %.0f minutes, with your %s token; Enter prints another, and Ctrl-C stops",
		dashboard.CodeLifetime.Minutes(), enumWord(viewer.GetToken().GetRole()))
	var page string
	if !f.noOpen {
		page, err = openBrowser(link)
		if err != nil {
			s.notef("cannot open a browser, so open the link yourself: %v", err)
		}
		defer os.Remove(page)
	}
	enters := enterPresses(ctx)
	for {
		select {
		case <-handler.CodeUsed():
			_ = os.Remove(page) // If there is one, its link is of no more use.
		case <-enters:
			printLink()
		case err := <-failed:
			return fmt.Errorf("the dashboard stopped: %w", err)
		case <-ctx.Done():
			return nil
		}
	}
}

// enterPresses has an element for each line typed at the terminal. Its reader cannot be interrupted, and ends
// with the process.
func enterPresses(ctx context.Context) <-chan struct{} {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	signal.Ignore(syscall.SIGTTIN) // In the background the read then fails, and does not stop the process.
	presses := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			select {
			case presses <- struct{}{}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return presses
}
