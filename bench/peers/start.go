package peers

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// startBare starts the app's processes one after another, and returns how long it is until all answer.
func startBare(ctx context.Context, app string, n int) (time.Duration, error) {
	addresses, err := freeAddresses(ctx, n)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	for _, address := range addresses {
		_, port, _ := net.SplitHostPort(address)
		command := exec.CommandContext(ctx, app)
		command.Env = []string{"PORT=" + port}
		if err := command.Start(); err != nil {
			return 0, err
		}
		defer end(command, os.Kill)
	}
	err = awaitAnswers(ctx, addresses)
	return time.Since(began), err
}

// freeAddresses stays below the ephemeral range, where the benchmark's own connections cannot take them.
func freeAddresses(ctx context.Context, n int) ([]string, error) {
	var addresses []string
	for port := 15000; port < 20000; port++ {
		if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			_ = listener.Close()
			if addresses = append(addresses, listener.Addr().String()); len(addresses) == n {
				return addresses, nil
			}
		}
	}
	return nil, errors.New("too few free ports")
}

func end(command *exec.Cmd, signal os.Signal) {
	_ = command.Process.Signal(signal)
	_ = command.Wait()
}

func awaitAnswers(ctx context.Context, addresses []string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	for _, address := range addresses {
		for !answers(ctx, web, address) {
			select {
			case <-poll.C:
			case <-ctx.Done():
				return fmt.Errorf("%s never answered: %w", address, ctx.Err())
			}
		}
	}
	return nil
}

func answers(ctx context.Context, web *http.Client, address string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return false
	}
	response, err := web.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return err == nil && string(body) == "ok"
}

type managed struct {
	took             time.Duration
	idleMB, loadedMB float64
}

// startManaged times `belay run` on a new `belay up`, from starting that command until every instance has
// been routed and has answered.
func startManaged(ctx context.Context, bin, data string, n int) (result managed, err error) {
	belay := filepath.Join(bin, "belay")
	// It is ended by an interrupt, not by ctx, since only that stops its instances.
	up := exec.CommandContext(context.WithoutCancel(ctx), belay, "up", "--data-dir", data, "--api", "127.0.0.1:0", "--http", "127.0.0.1:0")
	banner, err := up.StdoutPipe()
	if err != nil {
		return result, err
	}
	if err := up.Start(); err != nil {
		return result, err
	}
	defer end(up, os.Interrupt)
	if _, err := bufio.NewReader(banner).ReadString('\n'); err != nil {
		return result, fmt.Errorf("belay up did not start: %w", err)
	}
	if result.idleMB, err = memoryOf(belay); err != nil {
		return result, err
	}

	cli := func(args ...string) ([]byte, error) {
		command := exec.CommandContext(ctx, belay, args...)
		command.Env, command.Stderr = append(os.Environ(), "BELAY_CONFIG="+filepath.Join(data, "client.yaml")), os.Stderr
		return command.Output()
	}
	began := time.Now()
	if _, err := cli("run", "app", "--route", "app.localhost", "-n", strconv.Itoa(n), "--timeout", "1m", "--", filepath.Join(bin, "app")); err != nil {
		return result, err
	}
	listing, err := cli("ps", "-o", "json")
	if err != nil {
		return result, err
	}
	var instances []struct{ Address string }
	if err := json.Unmarshal(listing, &instances); err != nil || len(instances) != n {
		return result, errors.Join(err, fmt.Errorf("ps lists %d instances", len(instances)))
	}
	var addresses []string
	for _, instance := range instances {
		addresses = append(addresses, instance.Address)
	}
	if err := awaitAnswers(ctx, addresses); err != nil {
		return result, err
	}
	result.took = time.Since(began)
	result.loadedMB, err = memoryOf(belay)
	return result, err
}
