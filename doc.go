// Package bide retries functions and times them out.
//
// An attempt is one call of the function, a pause lies between two attempts,
// and a retry is any attempt after the first. A [Policy] says how long to
// pause, how long an attempt may take and when to give up. Its zero value
// makes five attempts, with short, randomised, growing pauses:
//
//	err := bide.Do(ctx, bide.Policy{}, db.PingContext)
//
// # Which function?
//
//   - [Do] retries a function that returns an error, and [Get] one that also
//     returns a value. Both call it on the caller's goroutine.
//   - [Hold] is Get for a value that lives on its context, such as rows or a
//     response body.
//   - [Go] is Get in the background, and returns a [Future].
//   - [PollUntil] repeats a check until it reports that something is ready.
//   - [Hedge] starts a further attempt beside a slow one.
//   - [Within] is one attempt with a hard timeout, for code that ignores its
//     context.
//
// # Marks and giving up
//
// Every error is retried, unless the function marks it [Permanent] or
// [Policy.RetryIf] declines it. [RetryAfter] lengthens the next pause,
// [ResetBackoff] restarts the schedule, and [MarkThrottled] reports a rate
// limit. A loop that gives up returns an [*Error], which matches both the last
// attempt's error and the reason for giving up.
//
// # Protecting the server
//
// Calls to one server can share a [Budget], which stops retries while many
// calls fail, and a [Throttle], which paces attempts to its rate limit.
//
// # Panics
//
// A panic is never retried, and never swallowed. If the function ran on
// another goroutine and the caller is still inside the call, the caller panics
// with a [*PanicError]. Otherwise the panic ends the program, as it would
// after a go statement.
//
// # Testing
//
// There is no clock to replace and no background goroutine. Code that uses
// this package runs in virtual time under [testing/synctest].
package bide
