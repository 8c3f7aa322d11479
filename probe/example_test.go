package probe_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/probe"
)

type database struct{}

func (database) PingContext(context.Context) error { return nil }

func ExampleWait() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	ctx, address, db := context.Background(), server.Listener.Addr().String(), database{}

	err := probe.Wait(ctx, bide.Policy{TotalTimeout: 30 * time.Second},
		probe.TCP(address),
		probe.HTTP{URL: server.URL + "/healthz"}.Check,
		probe.Gone(probe.File("migration.lock")),
		db.PingContext,
	)
	fmt.Println(err)
	// Output: <nil>
}

func ExampleErrors() {
	names := []string{"doc.go", "absent.txt"}
	err := probe.Wait(context.Background(), bide.Policy{TotalTimeout: time.Second}, probe.File(names[0]), probe.File(names[1]))
	errs, _ := errors.AsType[probe.Errors](err)
	for i, err := range errs {
		fmt.Println(names[i], err == nil)
	}
	// Output:
	// doc.go true
	// absent.txt false
}

func ExampleRequireStable() {
	requestCount := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requestCount++
		fmt.Fprint(w, `{"db": {"status": "UP"}}`)
	}))
	ctx := context.Background()

	health := probe.HTTP{URL: server.URL, Fields: map[string]string{"db.status": "UP"}}
	err := probe.Wait(ctx, bide.Policy{}, probe.RequireStable(3, health.Check))

	server.Close()
	fmt.Println(err, requestCount)
	// Output: <nil> 3
}
