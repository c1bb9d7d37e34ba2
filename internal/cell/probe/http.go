package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	maxRedirects   = 10
	forwardedProto = "X-Forwarded-Proto"
)

var errEndlessRedirects = errors.New("too many redirects")

// hostRefusals are the statuses with which frameworks turn away a Host that they do not know.
var hostRefusals = []int{
	http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusMisdirectedRequest,
}

// get tries the hosts until one is not refused. If all are, the first one's problem is the result.
func (c Check) get(ctx context.Context) (Result, error) {
	if len(c.Hosts) == 0 {
		problem, _, err := c.visit(ctx, c.Address.String())
		return Result{Problem: problem}, err
	}
	var firstRefusal string
	for _, host := range c.Hosts {
		switch problem, status, err := c.visit(ctx, host); {
		case slices.Contains(hostRefusals, status):
			firstRefusal = cmp.Or(firstRefusal, problem+" for the host "+host)
		case problem != "" || err != nil:
			return Result{Problem: problem}, err
		default:
			return Result{Host: host}, nil
		}
	}
	return Result{Problem: firstRefusal}, nil
}

// visit requests the path on a host, and judges the final response.
func (c Check) visit(ctx context.Context, host string) (problem string, status int, _ error) {
	origin := "http://" + host
	if c.HTTPS {
		origin = "https://" + host
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+"/"+strings.TrimPrefix(c.Path, "/"), nil)
	if err != nil {
		return "", 0, err
	}
	// Some apps redirect until their client has a cookie.
	jar, err := cookiejar.New(nil)
	if err != nil {
		return "", 0, err
	}
	response, err := (&http.Client{Transport: toInstance{c}, CheckRedirect: c.checkRedirect, Jar: jar}).Do(request)
	if errors.Is(err, errEndlessRedirects) {
		return describeLoop(response), 0, nil
	}
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	status = response.StatusCode
	switch redirected := response.Request.Response != nil; {
	case status >= 200 && status <= c.LastStatus:
		return "", status, nil
	case redirected: // Where it led is left out, since that may be new each time.
		return fmt.Sprintf("answered %d after a redirect", status), status, nil
	default:
		return fmt.Sprintf("answered %d", status), status, nil
	}
}

func describeLoop(last *http.Response) string {
	problem := fmt.Sprintf("was redirected more than %d times", maxRedirects)
	if to, err := last.Location(); err == nil && to.Scheme == "https" && to.Path == last.Request.URL.Path {
		problem += "; if the app asks for HTTPS, have it trust " + forwardedProto
	}
	return problem
}

func (c Check) checkRedirect(next *http.Request, before []*http.Request) error {
	switch {
	case !c.Follow || !c.staysWithApp(before[len(before)-1].URL, next.URL):
		return http.ErrUseLastResponse
	case len(before) > maxRedirects:
		return errEndlessRedirects
	default:
		return nil
	}
}

// staysWithApp reports whether a client that followed a redirect would come back to the app. Another port is another
// service, unless it comes with a change between HTTP and HTTPS.
func (c Check) staysWithApp(from, to *url.URL) bool {
	if to.Scheme != "http" && to.Scheme != "https" {
		return false
	}
	named := func(host string) bool { return strings.EqualFold((&url.URL{Host: host}).Hostname(), to.Hostname()) }
	samePort := slices.Contains([]string{"", "80", "443", from.Port()}, to.Port()) || to.Scheme != from.Scheme
	// Some servers put the port that they listen on into their redirects.
	ownPort := to.Port() == fmt.Sprint(c.Address.Port()) || to.Port() == fmt.Sprint(c.Inner)
	return (named(from.Host) || slices.ContainsFunc(c.OwnHosts, named)) && (samePort || ownPort)
}

// toInstance takes every request to the instance in plain text, as a router does, whatever its URL says. Each has a
// connection of its own, and ignores HTTP_PROXY.
type toInstance struct{ Check }

func (t toInstance) RoundTrip(request *http.Request) (*http.Response, error) {
	transport := &http.Transport{
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
		Protocols:              new(http.Protocols),
	}
	transport.Protocols.SetUnencryptedHTTP2(t.H2C)
	transport.Protocols.SetHTTP1(!t.H2C)
	conn, err := transport.NewClientConn(request.Context(), "http", t.Address.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := conn.RoundTrip(t.forwarded(request))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	// Hanging up on a short answer would put a broken pipe in the app's log, but an endless one passes too.
	hangUp := time.AfterFunc(100*time.Millisecond, func() { _ = conn.Close() })
	defer hangUp.Stop()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	if _, err := response.Location(); err != nil {
		response.Header.Del("Location") // It leads nowhere, so this is the last answer.
	}
	return &http.Response{
		StatusCode: response.StatusCode,
		Header:     response.Header,
		Body:       http.NoBody,
		Request:    request,
	}, nil
}

// forwarded is a request as the instance gets it.
func (t toInstance) forwarded(request *http.Request) *http.Request {
	plain := request.Clone(request.Context())
	plain.URL.Scheme = "http"
	plain.Header.Set("User-Agent", "belay-probe")
	if len(t.Hosts) > 0 {
		plain.Header.Set(forwardedProto, request.URL.Scheme)
	}
	for name, value := range t.Headers {
		plain.Header.Set(name, value)
	}
	if request.Response != nil && request.URL.Scheme == "https" {
		plain.Header.Set(forwardedProto, "https")
	}
	return plain
}
