// Package durable retries work that must survive a restart, or be shared among
// machines, under the same [bide.Policy] as [bide.Do].
//
// A [Store] is a SQLite file or a PostgreSQL database. A [Task] is a function,
// registered under a name with its Policy. A [Job] is one stored call of a task.
//
//	store, err := durable.Open(ctx, "jobs.db") // or "postgres://…"
//	deliver, err := durable.Register(store, "deliver", bide.Policy{}, post)
//	id, err := deliver.Submit(ctx, Hook{URL: "https://example.com/orders"})
//	err = store.Run(ctx)
//
// # At least once
//
// Every failed attempt is stored before the next one begins, so limits hold across
// restarts. An attempt that a crash or a stop cuts off does not count, and is
// made again, even if its work was done. So the function must be safe to
// repeat; the ID from [Current] serves as an idempotency key.
//
// # Giving up
//
// A job that gave up stays, with its last error, until [Store.Rerun] or
// [Store.Delete]. [Store.Jobs] lists such jobs. A panic is never retried: the
// job gives up with the stack as its error, and the worker goes on. Only a panic
// in an attempt that was abandoned ends the program, as it does under Do.
//
// The engine is River (https://riverqueue.com), whose tools work on a store.
package durable
