package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/bide/bide"
)

// File checks that path exists. A symbolic link counts only if what it points to does.
func File(path string) Check {
	return func(ctx context.Context) error {
		// A network file system can hang, and Stat takes no context.
		_, err := bide.Within(ctx, math.MaxInt64, func(context.Context) (fs.FileInfo, error) { return os.Stat(path) })
		return err
	}
}

// DNS checks that name resolves to an address. A nil resolver is the system's.
func DNS(name string, resolver *net.Resolver) Check {
	return func(ctx context.Context) error {
		r := cmp.Or(resolver, net.DefaultResolver)
		_, err := r.LookupHost(ctx, name)
		if isAbsent(err) && !r.StrictErrors {
			// A name without an IPv6 address is also "not found" when the query
			// for its IPv4 address fails, and Gone must not accept that.
			_, err = (&net.Resolver{PreferGo: r.PreferGo, Dial: r.Dial, StrictErrors: true}).LookupHost(ctx, name)
		}
		return err
	}
}

// Gone inverts check: it succeeds when check fails because a connection was
// refused, a file is absent or a name is not in DNS. A server that times out or
// returns an error is not gone.
func Gone(check Check) Check {
	return func(ctx context.Context) error {
		err := check(ctx)
		switch {
		case err == nil:
			return errors.New("still there")
		case isAbsent(err) && !isExpired(ctx): // otherwise one address refused and another timed out
			return nil
		}
		return fmt.Errorf("not gone: %w", err)
	}
}

// RequireStable returns a check that succeeds once check has succeeded
// successCount times in a row, and then for as long as it keeps succeeding.
// Until then a success is reported as an error that wraps [bide.ErrNotReady].
// The result keeps the count, so use it for one wait.
func RequireStable(successCount int, check Check) Check {
	var consecutive atomic.Int64
	return func(ctx context.Context) error {
		previous := consecutive.Swap(0) // an abandoned attempt breaks the sequence too
		if err := check(ctx); err != nil {
			return err
		}
		if ctx.Err() == nil {
			consecutive.Store(previous + 1)
		}
		if previous+1 < int64(successCount) {
			return fmt.Errorf("%w: %d of %d consecutive successes", bide.ErrNotReady, previous+1, successCount)
		}
		return nil
	}
}

func isAbsent(err error) bool {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return dnsErr.IsNotFound // otherwise it may be the name server that refused
	}
	return errors.Is(err, errRefused) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// isExpired also compares the clock, because a connection can notice the
// deadline before ctx does.
func isExpired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) <= 0
}
