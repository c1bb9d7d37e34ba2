package main

import (
	"fmt"
	"io"
	"net"
	"os"
)

// serveRaw speaks first, with the instance's ID on a line. It then echoes, and at the client's end says "bye".
func (a app) serveRaw(port string) {
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("BELAY_IP"), port))
	must(err)
	go func() {
		for {
			conn, err := listener.Accept()
			must(err)
			go func() {
				defer conn.Close()
				fmt.Fprintln(conn, a.instance)
				_, _ = io.Copy(conn, conn)
				fmt.Fprintln(conn, "bye")
			}()
		}
	}()
}
