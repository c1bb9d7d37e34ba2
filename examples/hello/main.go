// Command hello says which instance answered. It does nothing about SIGTERM, and under belay it need not.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

func main() {
	greeting := fmt.Sprintf("Hello from %s/%s, instance %s of revision %s.",
		os.Getenv("BELAY_APP"), os.Getenv("BELAY_INDEX"), os.Getenv("BELAY_INSTANCE"), os.Getenv("BELAY_REVISION"))
	server := &http.Server{
		Addr:              net.JoinHostPort(os.Getenv("BELAY_IP"), os.Getenv("PORT")),
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, greeting) }),
		ReadHeaderTimeout: 10 * time.Second,
	}
	fmt.Println("listening on", server.Addr)
	log.Fatal(server.ListenAndServe())
}
