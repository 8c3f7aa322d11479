// Package httpretry makes an [net/http.Client] retry, by changing one field:
//
//	client := &http.Client{Transport: &httpretry.Transport{}}
//
// # What is retried
//
// Network errors, attempt timeouts, and transient statuses such as 429 and 503
// are. Certificate errors and malformed requests are not. A pause that the
// server requests is honoured; see [ParseRetryAfter].
//
// A request whose method is not idempotent, such as POST or PATCH, is retried
// only if it has an Idempotency-Key header, was answered with 429, or was
// provably not processed. That also holds for the resends that net/http makes by
// itself. [Transport.ShouldRetry] can overrule the transport's own decision.
//
// A request's body is replayed through its GetBody, or by seeking, and never
// copied. Any other body is sent once.
//
// # Downloads
//
// When the body of a GET breaks, Read continues with a Range request, provided
// that a strong validator shows the resource to be unchanged.
//
// # Giving up
//
// If the last attempt got a response, the caller gets that response, unread,
// and no error; [CheckResponse] turns it into one. Otherwise the error matches a
// [*bide.Error]. So does the error for a request that is cancelled during a pause.
package httpretry
