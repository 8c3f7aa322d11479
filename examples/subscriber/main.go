// Command subscriber is a Redis subscriber that survives a restart of the server
// and a panic of its own handler. It serves its status at /status.
//
//	REDIS_URL=redis://localhost:6379 go run ./subscriber
//	redis-cli publish divisions 6/3
//	redis-cli publish divisions 1/0
//	curl localhost:8080/status
//
// Redis keeps no message for a subscriber that is not connected. A panic also
// loses the messages that were received and not yet handled.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

func main() {
	channel := flag.String("channel", "divisions", "the channel to subscribe to")
	address := flag.String("listen", "localhost:8080", "the address on which to serve /status")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = runSubscriber(ctx, listener, config{os.Getenv("REDIS_URL"), *channel, newDivider(os.Stdout)})
		stop()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// newDivider returns a message handler with a deliberate bug: "1/0" panics.
func newDivider(output io.Writer) func(string) {
	return func(payload string) {
		var dividend, divisor int
		if _, err := fmt.Sscanf(payload, "%d/%d", &dividend, &divisor); err != nil {
			fmt.Fprintf(output, "%q is not a division\n", payload)
			return
		}
		fmt.Fprintf(output, "%d/%d = %d\n", dividend, divisor, dividend/divisor)
	}
}

// runSubscriber runs until ctx ends. It closes listener.
func runSubscriber(ctx context.Context, listener net.Listener, c config) error {
	defer listener.Close()
	if u, err := url.Parse(c.url); err != nil || u.Scheme != "redis" && u.Scheme != "rediss" {
		return errors.New("REDIS_URL must be a redis:// or rediss:// URL") // err would show its password
	}
	m, err := startSubscriber(ctx, c)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { writeStatus(w, m) })
	server := http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	go func() { m.StopNow(server.Serve(listener)) }()

	if <-m.Done(); ctx.Err() != nil {
		return nil
	}
	return m.Err()
}

type statusBody struct {
	State        string    `json:"state"`
	Attempts     int       `json:"attempts"`
	LastError    string    `json:"last_error,omitempty"`
	NextAttempt  time.Time `json:"next_attempt,omitzero"`
	RestartCount int       `json:"restart_count"`
}

func writeStatus(w http.ResponseWriter, m *machine) {
	status := m.GetStatus()
	body := statusBody{State: status.State, Attempts: status.Attempts, NextAttempt: status.NextAttempt, RestartCount: status.RestartCount}
	if status.LastErr != nil {
		body.LastError, _, _ = strings.Cut(status.LastErr.Error(), "\n") // without a panic's stack
	}
	w.Header().Set("Content-Type", "application/json")
	if status.State != subscribed || status.Waiting {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(body) // the client may have disconnected
}
