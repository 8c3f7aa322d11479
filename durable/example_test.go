package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/durable"
)

type Email struct{ To, Subject string }

// send fails the first time for each job.
func send(ctx context.Context, e Email) error {
	if durable.Current(ctx).Attempts == 0 {
		return errors.New("mail server busy")
	}
	fmt.Println("sent to", e.To)
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// enterTempDir moves to an empty directory, and returns what undoes that.
func enterTempDir() func() {
	back, err := os.Getwd()
	check(err)
	dir, err := os.MkdirTemp("", "durable-example")
	check(err)
	check(os.Chdir(dir))
	return func() {
		check(os.Chdir(back))
		check(os.RemoveAll(dir))
	}
}

func Example() {
	defer enterTempDir()()
	ctx := context.Background()

	store, err := durable.Open(ctx, "jobs.db") // or "postgres://…"
	check(err)
	defer store.Close()

	mail, err := durable.Register(store, "mail", bide.Policy{}, send) // tries for three days
	check(err)
	go func() { check(store.Run(ctx)) }()

	id, err := mail.Submit(ctx, Email{To: "ops@example.com", Subject: "Disk full"})
	check(err)
	fmt.Println("outcome:", store.Wait(ctx, id))
	// Output:
	// sent to ops@example.com
	// outcome: <nil>
}

func ExampleInTx() {
	defer enterTempDir()()
	ctx := context.Background()
	store, err := durable.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	mail, err := durable.Register(store, "mail", bide.Policy{}, send)
	check(err)
	_, err = store.DB().ExecContext(ctx, "CREATE TABLE users (email text)")
	check(err)

	// The user and the welcome mail are stored together, or not at all.
	tx, err := store.DB().BeginTx(ctx, nil)
	check(err)
	_, err = tx.ExecContext(ctx, "INSERT INTO users VALUES ($1)", "new@example.com")
	check(err)
	id, err := mail.Submit(ctx, Email{To: "new@example.com", Subject: "Welcome"}, durable.InTx(tx))
	check(err)
	check(tx.Commit())

	job, err := store.Job(ctx, id)
	check(err)
	fmt.Println(job.Task, job.State, string(job.Args))
	// Output: mail waiting {"To":"new@example.com","Subject":"Welcome"}
}

func ExampleKey() {
	defer enterTempDir()()
	ctx := context.Background()
	store, err := durable.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	mail, err := durable.Register(store, "mail", bide.Policy{}, send)
	check(err)

	receipt := Email{To: "buyer@example.com", Subject: "Your receipt"}
	first, err := mail.Submit(ctx, receipt, durable.Key("order-42"))
	check(err)
	second, err := mail.Submit(ctx, receipt, durable.Key("order-42"))
	check(err)
	fmt.Println(first == second)
	// Output: true
}

func ExampleNotBefore() {
	defer enterTempDir()()
	ctx := context.Background()
	store, err := durable.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	mail, err := durable.Register(store, "mail", bide.Policy{}, send)
	check(err)

	reminder := Email{To: "new@example.com", Subject: "Your trial ends soon"}
	id, err := mail.Submit(ctx, reminder, durable.NotBefore(time.Now().Add(48*time.Hour)))
	check(err)

	job, err := store.Job(ctx, id)
	check(err)
	fmt.Println(job.State, "for", time.Until(job.Due).Round(time.Hour))
	// Output: waiting for 48h0m0s
}

func ExampleStore_Jobs() {
	defer enterTempDir()()
	ctx := context.Background()
	store, err := durable.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	store.Logger = slog.New(slog.DiscardHandler)

	policy := bide.Policy{Backoff: backoff.Constant(10 * time.Millisecond).MaxAttempts(3)}
	mail, err := durable.Register(store, "mail", policy, func(context.Context, Email) error {
		return errors.New("mailbox full")
	})
	check(err)
	mail.Workers = 4
	go func() { check(store.Run(ctx)) }()
	id, err := mail.Submit(ctx, Email{To: "ops@example.com"})
	check(err)
	fmt.Println(errors.Is(store.Wait(ctx, id), backoff.ErrMaxAttempts))

	for job, err := range store.Jobs(ctx, durable.GaveUp) {
		check(err)
		fmt.Println("rerunning", job.Task, "after", job.Attempts, "attempts")
		check(store.Rerun(ctx, job.ID))
	}
	// Output:
	// true
	// rerunning mail after 3 attempts
}
