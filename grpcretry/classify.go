package grpcretry

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/bide/bide"
)

// pushbackKey is the trailer of gRPC's proposal A6.
const pushbackKey = "grpc-retry-pushback-ms"

// markError marks an attempt's error for the loop. canRepeat says that another
// attempt cannot apply the call twice.
func (cfg *config) markError(ctx context.Context, err error, trailer metadata.MD, canRepeat bool) error {
	st := getStatus(err)
	if st.Code() == codes.ResourceExhausted {
		// gRPC uses this code for its message size limits too, which no pause lifts.
		if strings.Contains(st.Message(), "larger than max") {
			return bide.Permanent(err)
		}
		err = bide.MarkThrottled(err)
	}
	if delay, found := getPushback(st, trailer); found {
		if delay < 0 {
			return bide.Permanent(err)
		}
		return bide.RetryAfter(err, delay)
	}
	if canRepeat && (slices.Contains(cfg.retryCodes, st.Code()) || isTimeout(ctx, st.Code())) {
		return err
	}
	return bide.Permanent(err)
}

// isTimeout reports whether code results from the end of the attempt's context.
func isTimeout(ctx context.Context, code codes.Code) bool {
	if code != codes.DeadlineExceeded && code != codes.Canceled {
		return false
	}
	// The server's timer can fire before the context's.
	deadline, hasDeadline := ctx.Deadline()
	return ctx.Err() != nil || hasDeadline && !time.Now().Before(deadline)
}

// getPushback returns the longest delay that the server asked for, which is
// negative if it forbade a retry.
func getPushback(st *status.Status, trailer metadata.MD) (delay time.Duration, found bool) {
	if values := trailer[pushbackKey]; len(values) > 0 {
		// By A6, a negative or malformed value forbids a retry.
		milliseconds, err := strconv.ParseInt(values[0], 10, 64)
		if err != nil || milliseconds < 0 || len(values) > 1 {
			return -1, true
		}
		delay, found = time.Duration(min(milliseconds, math.MaxInt64/int64(time.Millisecond)))*time.Millisecond, true
	}
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			retryDelay := info.GetRetryDelay().AsDuration()
			if retryDelay < 0 {
				return -1, true
			}
			delay, found = max(delay, retryDelay), true
		}
	}
	return delay, found
}
