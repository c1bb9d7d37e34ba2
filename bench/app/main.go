// Command app is the least that an instance can be: it listens, and answers "ok". Given a UDP address, it sends
// its PID and its own address there, so that the benchmark finds it in the same way whoever started it.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

func main() {
	listener, err := new(net.ListenConfig).Listen(context.Background(),
		"tcp", net.JoinHostPort("127.0.0.1", os.Getenv("PORT")))
	if err != nil {
		log.Fatal(err)
	}
	if len(os.Args) > 1 {
		if err := announce(os.Args[1], listener.Addr()); err != nil {
			log.Fatal(err)
		}
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }),
		ReadHeaderTimeout: time.Minute,
	}
	log.Fatal(server.Serve(listener))
}

func announce(to string, own net.Addr) error {
	conn, err := new(net.Dialer).DialContext(context.Background(), "udp", to)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = fmt.Fprintln(conn, os.Getpid(), own)
	return err
}
