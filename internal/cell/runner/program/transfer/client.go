// Package transfer downloads and uploads files over HTTP, and owns a cell's cache of downloads.
//
// A download is whole and has its checksum before anyone sees it. Any number of processes may share a
// cache. A URL may hold credentials, so no error has more of one than its host.
package transfer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	attempts     = 3
	maxRedirects = 10
)

// Client makes transfers.
type Client struct {
	// Dir holds the cache, and the downloads that are under way.
	Dir string
	// MaxDownload bounds one download, and MaxCache all that are kept.
	MaxDownload, MaxCache int64
	// An attempt ends once nothing has moved for this long. A server may digest an upload before it answers.
	DownloadIdleTimeout, UploadIdleTimeout time.Duration
	// Pause comes before the second attempt, and doubles.
	Pause time.Duration
}

// NewClient has the limits of a cell.
func NewClient(dir string) Client {
	return Client{
		Dir:                 dir,
		MaxDownload:         4 << 30,
		MaxCache:            10 << 30,
		DownloadIdleTimeout: time.Minute,
		UploadIdleTimeout:   15 * time.Minute,
		Pause:               500 * time.Millisecond,
	}
}

// finalError is a failure that another attempt would repeat.
type finalError struct{ error }

func parseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return nil, errors.New("its URL is not a valid http or https one")
	}
	return address, nil
}

// exchange is one attempt at a transfer.
type exchange struct {
	ctx         context.Context
	address     *url.URL
	idleTimeout time.Duration
	watchdog    *time.Timer
}

func (c Client) retry(
	ctx context.Context, address *url.URL, idleTimeout time.Duration, attempt func(exchange) error,
) error {
	for n := 1; ; n++ {
		watched, cancel := context.WithCancelCause(ctx)
		watchdog := time.AfterFunc(idleTimeout, func() {
			cancel(fmt.Errorf("%s was silent for %s", address.Host, idleTimeout))
		})
		err := attempt(exchange{watched, address, idleTimeout, watchdog})
		watchdog.Stop()
		cancel(nil)
		if _, final := errors.AsType[finalError](err); err == nil || final || n == attempts {
			return err
		}
		if !wait.For(ctx, c.Pause<<(n-1)) {
			return context.Cause(ctx)
		}
	}
}

func (x exchange) request(method string) *http.Request {
	request := &http.Request{Method: method, URL: x.address, Header: http.Header{"User-Agent": {"belay"}}}
	return request.WithContext(x.ctx)
}

func (x exchange) send(request *http.Request) (*http.Response, error) {
	client := &http.Client{
		// A checksum is that of the bytes as they are sent.
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DisableCompression:     true,
			DisableKeepAlives:      true,
			MaxResponseHeaderBytes: 64 << 10,
			DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		},
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			next.Header.Del("Referer") // It would hand on the URL's query.
			// A POST that became a GET would succeed with nothing sent.
			if len(before) > maxRedirects || next.Method != request.Method {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, x.explain(err)
	}
	return response, nil
}

func (x exchange) statusError(status int) error {
	err := fmt.Errorf("%s answered %d", x.address.Host, status)
	if status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
		return err
	}
	return finalError{err}
}

// explain never passes on the text of an error of net/http, which may quote a URL.
func (x exchange) explain(err error) error {
	host := x.address.Host
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return finalError{fmt.Errorf("cannot use the cell's disk: %w", file.Err)}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot find the address of %s", lookup.Name)
	}
	if distrust, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return finalError{fmt.Errorf("the certificate of %s is not trusted: %w", host, distrust.Err)}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("talking to %s: %w", host, errno)
	}
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		return fmt.Errorf("connecting to %s took too long", host)
	}
	return fmt.Errorf("%s gave no whole and valid answer", host)
}

// progressReader holds off the watchdog for as long as bytes come.
type progressReader struct {
	exchange
	from io.Reader
}

func (r progressReader) Read(buffer []byte) (int, error) {
	r.watchdog.Reset(r.idleTimeout)
	return r.from.Read(buffer)
}
