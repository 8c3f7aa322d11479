package bide

// An Option says what becomes of results.
type Option[T any] struct {
	cleanup     func(T)
	keepLast    bool
	selfClosing bool
}

// Cleanup hands fn each success that nobody will receive, because it came
// after a hard timeout or lost a [Hedge], so that a connection or a file is
// not leaked. It may run on another goroutine, after the call has returned.
func Cleanup[T any](fn func(T)) Option[T] { return Option[T]{cleanup: fn} }

// KeepLast is for a function whose failures carry a value too, such as the
// response with status 503. If [Hold], [Go] or [Within] gives up right after an
// attempt, it returns that attempt's value beside the error; with Hold, the
// value's context lasts until release. The value of every other failed attempt,
// zero or not, goes to [Cleanup]: that of a retried one after [Policy.OnRetry],
// and while its context is still alive. With [Hedge] they all go there.
func KeepLast[T any]() Option[T] { return Option[T]{keepLast: true} }

// SelfClosing tells [Hold] that the value is freed by closing it, as a response
// body is, and not by the end of its context. Under a Policy with no timeout
// Hold then makes no cancellable context, and needs no release.
func SelfClosing[T any]() Option[T] { return Option[T]{selfClosing: true} }
