package target

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/bide/bide/cmd/bide/internal/ui"
	"github.com/bide/bide/internal/redact"
	"github.com/bide/bide/probe"
)

// A ProbeError says why a probe failed, in a short message that contains no
// secret, does not repeat the target, and is the same for the same failure.
type ProbeError struct {
	message string
	err     error
}

// Error returns the message.
func (e *ProbeError) Error() string { return e.message }

// Unwrap returns the original error, which may contain secrets.
func (e *ProbeError) Unwrap() error { return e.err }

// Timeout reports whether a deadline ended the probe.
func (e *ProbeError) Timeout() bool { return e.message == timeoutMessage }

const (
	timeoutMessage  = "timeout"
	maxMessageWidth = 200
)

func wrapErrors(check probe.Check, secrets redact.Secrets) probe.Check {
	return func(ctx context.Context) error {
		err := check(ctx)
		if err == nil {
			return nil
		}
		message := cmp.Or(describeSystemError(err), redactMessage(trimErrorContext(err), secrets))
		return &ProbeError{ui.TruncateText(message, maxMessageWidth), err}
	}
}

// redactMessage removes control characters first, since they could split a secret.
func redactMessage(message string, secrets redact.Secrets) string {
	return secrets.RedactText(ui.SanitizeText(message))
}

// Windows has its own numbers for socket errors, and long, localized texts.
const (
	winsockAborted = syscall.Errno(10053)
	winsockReset   = syscall.Errno(10054)
	winsockRefused = syscall.Errno(10061)
)

// describeSystemError names the failures that any kind of target can have.
func describeSystemError(err error) string {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		if dnsErr.IsNotFound {
			return "no such host"
		}
		return "DNS lookup failed: no answer from the name server"
	}
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return timeoutMessage
	case errno == syscall.ECONNRESET || errno == syscall.EPIPE || errno == winsockAborted || errno == winsockReset:
		return "connection reset by peer"
	case errno == winsockRefused:
		return "connection refused"
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return "connection closed by the server"
	case errors.Is(err, fs.ErrNotExist):
		return "no such file"
	case isErrno:
		return errno.Error()
	}
	return ""
}

func trimErrorContext(err error) string {
	if verificationErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = verificationErr.Err
	} else if opErr, ok := errors.AsType[*net.OpError](err); ok {
		err = opErr.Err // without the addresses, since the local port differs each time
	}
	return strings.TrimPrefix(err.Error(), "x509: ")
}
