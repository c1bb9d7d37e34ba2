package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc/grpclog"

	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/core/model"
)

// logOptions are the flags that say what is logged, and how.
type logOptions struct{ logFormat, logLevel string }

func (o logOptions) checkLog() error {
	if !slices.Contains([]string{"debug", "info", "warn", "error"}, o.logLevel) {
		return cli.Usagef("--log-level: %s is not debug, info, warn or error", model.Quote(o.logLevel))
	}
	if o.logFormat != "text" && o.logFormat != "json" {
		return cli.Usagef("--log-format: %s is neither text nor json", model.Quote(o.logFormat))
	}
	return nil
}

// logger returns a component's logger. Its lines have the component's name before the message.
func (d *daemon) logger(part string) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(d.logLevel)) // It has been checked.
	settings := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch value := a.Value.Any().(type) {
		case slog.Level:
			return slog.Group("", slog.LevelKey, value.String(), "part", part)
		case time.Duration: // JSON would have bare nanoseconds.
			return slog.String(a.Key, value.String())
		default:
			return a
		}
	}}
	if d.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(d.stderr, settings))
	}
	return slog.New(slog.NewTextHandler(d.stderr, settings))
}

// captureLibraries keeps libraries from writing to stderr in formats of their own. Containerd's and gRPC's
// lines are for debugging, since the errors that matter are returned and logged as belay's.
func captureLibraries(log *slog.Logger) {
	slog.SetDefault(log)
	logrus.SetOutput(io.Discard)
	logrus.AddHook(logrusHook{log})
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard,
		slog.NewLogLogger(log.Handler(), slog.LevelDebug).Writer()))
}

type logrusHook struct{ log *slog.Logger }

func (logrusHook) Levels() []logrus.Level { return logrus.AllLevels }

// Fire leaves out the entry's other fields, and the queries in its texts: a registry's URL may be signed.
func (h logrusHook) Fire(entry *logrus.Entry) error {
	var attrs []slog.Attr
	if cause, ok := entry.Data[logrus.ErrorKey]; ok {
		attrs = append(attrs, slog.String("error", withoutQueries(fmt.Sprint(cause))))
	}
	h.log.LogAttrs(context.Background(), slog.LevelDebug, withoutQueries(entry.Message), attrs...)
	return nil
}

var urlQuery = regexp.MustCompile(`\?[^ ]*`)

func withoutQueries(text string) string { return urlQuery.ReplaceAllString(text, "?…") }
