package httpretry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/bide/bide"
)

// A download fails once maxSlowResumes resumes in a row have together brought
// fewer than minResumeBytes. Otherwise a server that sends one byte and breaks
// would reset the schedule for ever. A Budget is charged after
// maxUnchargedResumes of them.
const (
	maxUnchargedResumes = 4
	maxSlowResumes      = 32
	minResumeBytes      = 16 << 10
)

var errSlowDownload = fmt.Errorf("%d resumes brought less than %d KiB", maxSlowResumes, minResumeBytes>>10)

// A download is the state from which a response's body can be resumed. Its loop
// continues the call's: a body that breaks is a failure of the attempt that got it.
type download struct {
	call           *call
	representation representation
	responseDate   string
	remainder      byteRange // what the caller has yet to read

	progress        bide.Progress
	outageStart     time.Time // of the first break since a byte arrived
	breakOffset     int64     // remainder.start at the last break
	slowStartOffset int64     // remainder.start when slowResumeCount was last zero
	slowResumeCount int
}

// newDownload returns nil if x's response cannot be resumed.
func newDownload(x *exchange) *download {
	req, resp := x.call.req, x.resp
	// Trailers, such as a checksum, would be lost.
	if req.Method != http.MethodGet && req.Method != "" || x.call.upload != nil || resp.Uncompressed || len(resp.Trailer) > 0 {
		return nil
	}
	r := getRepresentation(resp.Header)
	if r.entityTag == "" && r.lastModified == "" || strings.EqualFold(resp.Header.Get("Accept-Ranges"), "none") {
		return nil
	}
	remainder, ok := getResponseRange(resp)
	// A body that is compressed on the fly need not be the same twice.
	if !ok || remainder.end == 0 || r.encoding != "" && remainder.total == unknownLength {
		return nil
	}
	return &download{
		call: x.call, representation: r, responseDate: resp.Header.Get("Date"), remainder: remainder,
		progress:    bide.Progress{Attempts: bide.GetAttemptNumber(x.ctx) - 1},
		breakOffset: remainder.start, slowStartOffset: remainder.start,
	}
}

// recordRead advances the remainder, and corrects a Read's results by its length.
func (d *download) recordRead(n int, err error) (int, error) {
	r := &d.remainder
	if r.start += int64(n); r.end == unknownLength || d.outageStart.IsZero() && isEndOfBody(err) {
		return n, err
	}
	switch {
	case r.start > r.end && !d.outageStart.IsZero():
		return 0, bide.Permanent(errors.New("the body is longer than its Content-Range"))
	case r.start < r.end && isEndOfBody(err):
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

// requestRemainder returns an exchange whose body continues the one that failed
// with cause, or the error for the caller. The caller must call release.
func (d *download) requestRemainder(ctx context.Context, cause error) (x *exchange, release func(), err error) {
	if d.representation.getStrongValidator(d.responseDate) == "" {
		return nil, nil, cause
	}
	if d.remainder.start == d.remainder.end && isTransientError(cause) {
		return nil, nil, io.EOF // only the end of the stream was lost
	}
	policy := d.call.getPolicy()
	retry, err := d.recordBreak(policy, cause)
	attempt := d.newAttempt()
	for err == nil {
		waitForRetry(ctx, &policy, retry, x)
		start := time.Now()
		x, release, err = bide.HoldAttempt(ctx, &policy, d.progress, start.Sub(d.outageStart), attempt, attemptOptions...)
		if err == nil {
			d.remainder, _ = getResponseRange(x.resp)
			return x, release, nil
		}
		if x != nil {
			x.releaseAttempt = release
		} else {
			release()
		}
		if ctx.Err() != nil {
			err = bide.MarkFinal(err, ctx.Err())
		}
		retry, err = d.progress.Next(&policy, bide.Failure{Err: err, Took: time.Since(start), Elapsed: time.Since(d.outageStart)})
	}
	x.discardResponse()
	if !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	return nil, nil, fmt.Errorf("cannot resume the download at byte %d: %w", d.remainder.start, err)
}

// recordBreak decides what follows a body that failed with cause. Progress
// restarts the schedule and the Policy's time limits.
func (d *download) recordBreak(policy bide.Policy, cause error) (bide.Retry, error) {
	receivedBytes := d.remainder.start - d.breakOffset
	d.breakOffset = d.remainder.start
	if receivedBytes > 0 || d.outageStart.IsZero() {
		d.outageStart, cause = time.Now(), bide.ResetBackoff(cause)
	}
	if d.remainder.start-d.slowStartOffset >= minResumeBytes {
		d.slowStartOffset, d.slowResumeCount = d.remainder.start, 0
	}
	if d.slowResumeCount++; d.slowResumeCount > maxSlowResumes {
		cause = bide.MarkFinal(cause, errSlowDownload)
	}
	if receivedBytes > 0 && d.slowResumeCount <= maxUnchargedResumes {
		policy.Budget = nil // the server is serving, and the resume repeats no work
	}
	retry, err := d.progress.Next(&policy, bide.Failure{Err: cause, Elapsed: time.Since(d.outageStart)})
	if receivedBytes > 0 {
		retry.Pause = 0
	}
	return retry, err
}

// waitForRetry calls OnRetry, discards the failed exchange, if any, and pauses.
// If it returns early, the next attempt gives the reason.
func waitForRetry(ctx context.Context, policy *bide.Policy, retry bide.Retry, failed *exchange) {
	timer := time.NewTimer(retry.Pause)
	defer timer.Stop()
	if policy.OnRetry != nil {
		policy.OnRetry(ctx, retry)
	}
	failed.discardResponse()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-policy.StopRetries:
	}
}

// newAttempt returns a function that requests the remainder once. It shares
// nothing that changes with d, because it may be abandoned.
func (d *download) newAttempt() func(context.Context) (*exchange, error) {
	c, representation, remainder := d.call, d.representation, d.remainder
	rangeText := "bytes=" + strconv.FormatInt(remainder.start, 10) + "-"
	if remainder.end != remainder.total {
		rangeText += strconv.FormatInt(remainder.end-1, 10)
	}
	req := c.req.Clone(c.req.Context())
	if req.Header == nil {
		req.Header = make(http.Header)
	}
	req.Header.Set("Range", rangeText)
	req.Header.Set("If-Range", representation.getStrongValidator(d.responseDate))
	return func(ctx context.Context) (*exchange, error) {
		x, err := c.sendRequest(ctx, req)
		if errors.Is(err, io.EOF) { // from Read, that would mean a complete body
			return x, fmt.Errorf("%w: %v", errNoResponse, err) //nolint:errorlint // it must not match
		}
		if err == nil {
			err = bide.Permanent(checkRemainder(x.resp, representation, remainder))
		}
		return x, err
	}
}
