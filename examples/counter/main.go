// Command counter counts its requests on its volume, and reads its greeting again at SIGHUP.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type counter struct {
	mu       sync.Mutex
	greeting []byte
}

func (c *counter) reload() {
	greeting, err := os.ReadFile(filepath.Join(os.Getenv("BELAY_FILES"), "greeting"))
	if err != nil {
		log.Fatal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.greeting = greeting
}

func (c *counter) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stored, _ := os.ReadFile("count") // A new volume has none.
	count, _ := strconv.Atoi(string(stored))
	if err := os.WriteFile("count", []byte(strconv.Itoa(count+1)), 0o600); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprintf(w, "%s from counter/%s. This is its request number %d.\n",
		c.greeting, os.Getenv("BELAY_INDEX"), count+1)
}

func main() {
	if err := os.Chdir(os.Getenv("BELAY_VOLUME")); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile("pid", []byte(strconv.Itoa(os.Getpid())), 0o600); err != nil {
		log.Fatal(err)
	}
	c, hangups := new(counter), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	c.reload()
	go func() {
		for range hangups {
			c.reload()
		}
	}()
	server := &http.Server{
		Addr:              net.JoinHostPort(os.Getenv("BELAY_IP"), os.Getenv("PORT")),
		Handler:           c,
		ReadHeaderTimeout: 10 * time.Second,
	}
	log.Fatal(server.ListenAndServe())
}
