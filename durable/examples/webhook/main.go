// Command webhook delivers ten orders to a flaky receiver. Kill it at any
// moment and start it again: it goes on where it was.
//
//	go run . [-store FILE|URL] [-to URL] [-orders N]
//
// Without -to it starts a receiver of its own, which refuses a third of the requests.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/durable"
)

// A Hook is what is stored for each delivery.
type Hook struct{ Body string }

func main() {
	location := flag.String("store", "webhook.db", "a SQLite file, or a postgres:// URL")
	to := flag.String("to", "", "the receiver's URL")
	orders := flag.Int("orders", 10, "how many orders to announce")
	flag.Parse()
	if *to == "" {
		*to = httptest.NewServer(http.HandlerFunc(serveFlaky)).URL
	}
	if err := runExample(*location, *to, *orders); err != nil {
		log.Fatal(err)
	}
}

func runExample(location, to string, orders int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := durable.Open(ctx, location)
	if err != nil {
		return err
	}
	defer store.Close()

	// With no Backoff, pauses grow from a second to an hour, for three days.
	policy := bide.Policy{Timeout: 10 * time.Second, OnRetry: printRetry}
	deliver, err := durable.Register(store, "deliver", policy, func(ctx context.Context, h Hook) error {
		return postHook(ctx, to, h)
	})
	if err != nil {
		return err
	}

	// Thanks to the keys, a second run finds the jobs of the first.
	var ids []int64
	for n := 1; n <= orders; n++ {
		id, err := deliver.Submit(ctx, Hook{Body: fmt.Sprintf(`{"order":%d}`, n)}, durable.Key(fmt.Sprint("order-", n)))
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}

	// A server would only Run. This program ends when its jobs have.
	go func() {
		defer stop()
		var failed int
		for _, id := range ids {
			if store.Wait(ctx, id) != nil {
				failed++
			}
		}
		if ctx.Err() == nil {
			fmt.Printf("%d of %d orders delivered; they are remembered for a day\n", orders-failed, orders)
		}
	}()
	return store.Run(ctx)
}

func postHook(ctx context.Context, url string, h Hook) error {
	job := durable.Current(ctx)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(h.Body))
	if err != nil {
		return bide.Permanent(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", job.Key) // after a crash, a delivery may be repeated
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusGone:
		return bide.Permanent(errors.New(resp.Status))
	case resp.StatusCode >= http.StatusMultipleChoices:
		return errors.New(resp.Status)
	}
	fmt.Printf("%s: delivered at attempt %d\n", job.Key, job.Attempts+1)
	return nil
}

func printRetry(ctx context.Context, r bide.Retry) {
	fmt.Printf("%s: attempt %d: %v; next in %v\n", durable.Current(ctx).Key, r.Attempt, r.Err, r.Pause.Round(100*time.Millisecond))
}

func serveFlaky(w http.ResponseWriter, _ *http.Request) {
	if rand.N(3) == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}
