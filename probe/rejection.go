package probe

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"github.com/bide/bide"
)

// MarkRejected marks err as a rejected login or handshake, which servers count
// towards locking an account or blocking a host. [Wait] then pauses for at least
// 500ms, doubling with each rejection up to 16s: at most nine probes in the
// first minute. TLS handshake errors need no mark. MarkRejected(nil) is nil.
func MarkRejected(err error) error {
	if err == nil {
		return nil
	}
	return &rejectedError{err}
}

type rejectedError struct{ error }

func (e *rejectedError) Unwrap() error { return e.error }

const (
	firstRejectionPause   = 500 * time.Millisecond
	maxRejectionDoublings = 5

	// lastProbeMargin is the longest default of Policy.LastChance.
	lastProbeMargin = 100 * time.Millisecond
)

func (p *poller) delayAfterRejection(err error) error {
	if err == nil || !isRejection(err) {
		return err
	}
	pause := firstRejectionPause << min(p.rejectionCount.Add(1)-1, maxRejectionDoublings)
	// A RetryAfter beyond the deadline would end the wait without a last probe.
	if !p.deadline.IsZero() {
		if untilLastProbe := time.Until(p.deadline) - max(p.waiter.policy.LastChance, lastProbeMargin); untilLastProbe > 0 {
			pause = min(pause, untilLastProbe)
		}
	}
	return bide.RetryAfter(err, pause)
}

func isRejection(err error) bool {
	// crypto/tls has no exported type for an alert on a TCP connection.
	if opErr, ok := errors.AsType[*net.OpError](err); ok && (opErr.Op == "remote error" || opErr.Op == "local error") {
		return true
	}
	return hasType[*rejectedError](err) || hasType[*tls.CertificateVerificationError](err) ||
		hasType[x509.UnknownAuthorityError](err) || hasType[x509.CertificateInvalidError](err)
}

func hasType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
