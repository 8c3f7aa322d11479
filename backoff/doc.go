// Package backoff computes the pauses between attempts. It is pure arithmetic:
// it reads no clock and starts no goroutine.
//
// A [Schedule] is an immutable value, safe to share. Build one in Go, or
// [Parse] it from a flag or a configuration file:
//
//	backoff.Exponential(100*time.Millisecond, 2).Cap(10*time.Second).MaxAttempts(5)
//	backoff.Parse("exponential 100ms cap=10s max-attempts=5")
//
// # Pauses
//
// Pause n, counted from 1, grows as scale × f(n), where the [Mode] gives f.
// With v = min(scale × f(n), cap − offset − jitter), the pause is
//
//	offset + random(v) + uniform(0, jitter)
//
// where [Random] gives random(v). So no pause passes the cap, and randomised
// pauses stay spread out once they reach it. A pause that would overflow is
// the largest [time.Duration] instead.
//
// # Limits
//
// A schedule by itself is unlimited. [Schedule.MaxAttempts],
// [Schedule.MaxRetries] and [Schedule.MaxElapsed] end it with a [LimitError],
// and so does the end of a [Custom] list.
//
// # Invalid values
//
// Nothing here panics on an invalid value. [Schedule.Err] reports it, and
// so does any loop that is given the schedule, before its first attempt.
package backoff
