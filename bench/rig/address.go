package rig

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
)

// Ports come from below the ephemeral range, where the benchmark's own connections cannot take them.
const firstPort, ports = 10000, 10000

var portsTried atomic.Int32

// FreeAddress returns one on loopback that nothing listens on, and another at each call.
func FreeAddress(ctx context.Context) (string, error) {
	for range ports {
		address := "127.0.0.1:" + strconv.Itoa(firstPort+int(portsTried.Add(1))%ports)
		if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.New("there is no free port")
}
