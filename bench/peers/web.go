package peers

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

// ask makes one request, a POST if it has a body. Any status but 200 is an error. An empty host is the URL's.
func ask(ctx context.Context, url, host, body string) (string, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Host = host
	response, err := web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s: %s", url, response.Status, answer)
	}
	return string(answer), err
}

// answers is what counts as answering, for every subject: a GET on a new connection gets 200 and "ok".
func answers(ctx context.Context, address, host string) error {
	answer, err := ask(ctx, "http://"+address, host, "")
	if err == nil && answer != "ok" {
		return fmt.Errorf("%s answered %q", address, answer)
	}
	return err
}

// eventually waits for a program to start. It is never part of what is timed.
func eventually(ctx context.Context, check func() error) error {
	for began := time.Now(); ; wait.For(ctx, 20*time.Millisecond) {
		err := check()
		// Nomad's first registration may fail, and is repeated after up to 30 s.
		if err == nil || time.Since(began) > time.Minute {
			return err
		}
	}
}
