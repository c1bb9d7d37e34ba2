package daemon

import (
	"bytes"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
)

func TestALibrarysLineHasNoSignatureOfAURL(t *testing.T) {
	const signed = "https://blobs.test/layer?signature=hush"
	var log bytes.Buffer
	d := &daemon{options: options{logOptions: logOptions{logFormat: "json", logLevel: "debug"}}, stderr: &log}
	library := logrus.New()
	library.SetOutput(io.Discard)
	library.AddHook(logrusHook{d.logger("library")})

	library.WithField("url", signed).WithError(&url.Error{
		Op:  "Get",
		URL: signed,
		Err: io.EOF,
	}).Info("cannot get " + signed)
	line := log.String()
	if strings.Contains(line, "hush") || !strings.Contains(line, "blobs.test/layer") || !strings.Contains(line, "EOF") {
		t.Errorf("the line is %s, want the address and the cause without the query", line)
	}
}
