package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	return listener
}

// waitForStatus polls /status until it has the status code and isExpected accepts it.
func waitForStatus(t *testing.T, address net.Addr, code int, isExpected func(statusBody) bool) {
	t.Helper()
	policy := bide.Policy{Backoff: backoff.Constant(10 * time.Millisecond)}
	body, err := bide.PollUntil(t.Context(), policy, func(context.Context) (body statusBody, done bool, err error) {
		resp, err := http.Get("http://" + address.String() + "/status")
		if err != nil {
			return body, false, err
		}
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&body)
		return body, resp.StatusCode == code && isExpected(body), err
	})
	if err != nil {
		t.Fatalf("%v: the last status was %+v", err, body)
	}
}

func TestSurvivesAPanicAndAServerRestart(t *testing.T) {
	server, listener := testserver.Use(t, testserver.Redis), listenOnLoopback(t)
	outputReader, outputWriter := io.Pipe()
	output := bufio.NewScanner(outputReader)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		result <- runSubscriber(ctx, listener, config{server.URL, "divisions", newDivider(outputWriter)})
	}()

	publish := func(payload string) {
		conn, err := redis.DialURL(server.URL)
		requireNoError(t, err)
		defer conn.Close()
		_, err = conn.Do("PUBLISH", "divisions", payload)
		requireNoError(t, err)
	}
	checkSubscribed := func(restartCount int, payload, expected string) {
		t.Helper()
		waitForStatus(t, listener.Addr(), http.StatusOK, func(s statusBody) bool { return s.RestartCount == restartCount })
		publish(payload)
		if output.Scan(); output.Text() != expected {
			t.Fatalf("got %q, expected %q", output.Text(), expected)
		}
	}
	checkSubscribed(0, "6/3", "6/3 = 2")
	publish("1/0")
	checkSubscribed(1, "six", `"six" is not a division`)

	requireNoError(t, server.Stop())
	waitForStatus(t, listener.Addr(), http.StatusServiceUnavailable, func(s statusBody) bool {
		return s.State == connecting && strings.Contains(s.LastError, "refused") && !s.NextAttempt.IsZero()
	})
	requireNoError(t, server.Start())
	checkSubscribed(1, "8/2", "8/2 = 4")

	cancel()
	requireNoError(t, <-result)
}

func TestInvalidURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{"", "127.0.0.1", "redis://:hunter2@%"} {
		err := runSubscriber(t.Context(), listenOnLoopback(t), config{url: url})
		if err == nil || !strings.Contains(err.Error(), "REDIS_URL") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", url, err)
		}
	}
}
