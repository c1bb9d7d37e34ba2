package scale

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/belay-run/belay/bench/rig"
	"github.com/belay-run/belay/internal/client"
)

// server is the process under measurement.
type server struct {
	rig.Rig
	dir string
	// database is nil for SQLite.
	database     *rig.Postgres
	api, metrics string
	process      *rig.Daemon
}

func (s *server) start(ctx context.Context) (err error) {
	for _, address := range []*string{&s.api, &s.metrics} {
		if *address == "" {
			*address, err = rig.FreeAddress(ctx)
			if err != nil {
				return err
			}
		}
	}
	args := []string{"server", "--data-dir", s.dir, "--api", s.api, "--metrics", s.metrics}
	if s.database != nil {
		args = append(args, "--db", s.database.URL)
	}
	s.process, err = s.Start(ctx, s.dir+".log", args...)
	return err
}

func (s *server) stop() {
	if s.process != nil {
		s.process.Stop(os.Kill)
	}
}

func (s *server) connect() (client.Config, *client.Client, error) {
	config, err := client.ReadConfig(filepath.Join(s.dir, client.ConfigFile))
	if err != nil {
		return config, nil, err
	}
	admin, err := client.New(config)
	return config, admin, err
}

// metric reads a series that has no labels.
func (s *server) metric(ctx context.Context, name string) (value float64, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.metrics+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("read the metric %s: %w", name, err)
	}
	return value, nil
}

// peak is the most memory that it has had, in MB.
func (s *server) peak() (float64, error) { return rig.Megabytes(s.process.PID(), "status", "VmHWM") }

// stored is the size of its database, or else of its data folder's files, in MB.
func (s *server) stored(ctx context.Context) (megabytes float64, _ error) {
	if s.database != nil {
		size, err := s.database.Query(ctx, `SELECT pg_database_size(current_database()) / 1e6`)
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(size, 64)
	}
	files, err := os.ReadDir(s.dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			megabytes += float64(info.Size()) / 1e6
		}
	}
	return megabytes, err
}
