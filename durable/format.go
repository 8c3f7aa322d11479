package durable

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// This file is the stored format. A job is a row of River's whose queue is the
// task's name, whose arguments are an envelope, and whose metadata holds a record
// once it has a delay or a failed attempt. Stores in testdata must always open.

// A job has the lowest format version that can represent it.
const (
	inlineFormat   = 1 // the arguments are in the envelope
	externalFormat = 2 // they are in bide_args

	// maxInlineArgsSize bounds a job's row, which SQLite reads whole to check
	// its state, and rewrites whole to change it.
	maxInlineArgsSize = 8 << 10

	maxErrorSize = 8 << 10
	recordKey    = "bide"
)

// riverArgs decodes from any envelope, so that River passes a job of an unknown
// format to Work instead of counting an error.
type riverArgs struct{}

// Kind is the same for every task, because River's leader discards the crashed
// jobs of kinds that it does not know.
func (riverArgs) Kind() string { return "bide" }

// An envelope is what was submitted.
type envelope struct {
	riverArgs
	Version int    `json:"version"`
	Key     string `json:"key,omitempty" river:"unique"`

	// Args is JSON inside a string, because PostgreSQL's jsonb would reorder
	// keys, reformat numbers and refuse \u0000.
	Args string `json:"args"`
}

type metadata struct {
	Record *record `json:"bide,omitempty"`
}

// A record is a job's progress.
type record struct {
	Attempts int       `json:"attempts,omitzero"` // that failed
	Error    string    `json:"error,omitzero"`    // of the last one
	Start    time.Time `json:"start,omitzero"`    // of the first one
	Due      time.Time `json:"due"`               // of the next one, or when the job gave up

	TimedOut bool   `json:"timed_out,omitzero"` // a timeout interrupted the last attempt
	Previous string `json:"previous,omitzero"`  // if so, the latest error that was no timeout

	// The position in the schedule.
	Pauses int           `json:"pauses,omitzero"`
	Paused time.Duration `json:"paused_ns,omitzero"`
	Draw   time.Duration `json:"draw_ns,omitzero"`

	Reason string `json:"reason,omitzero"` // for giving up: a key of reasons, or an error's text
}

var reasons = map[string]error{
	"permanent":          bide.ErrPermanent,
	"total-timeout":      bide.ErrTotalTimeout,
	"max-retry-duration": bide.ErrMaxRetryDuration,
	"max-attempts":       backoff.ErrMaxAttempts,
	"max-retries":        backoff.ErrMaxRetries,
	"max-elapsed":        backoff.ErrMaxElapsed,
	"no-more-pauses":     backoff.ErrNoMorePauses,
}

// decodeRow returns a zero record for a job that starts from the beginning.
func decodeRow(row *rivertype.JobRow) (envelope, record, error) {
	var e envelope
	var m metadata
	err := json.Unmarshal(row.EncodedArgs, &e)
	if e.Version != inlineFormat && e.Version != externalFormat {
		return envelope{}, record{}, fmt.Errorf("the job is stored in format %d, and this program reads formats 1 and 2", e.Version)
	}
	if err := errors.Join(err, json.Unmarshal(row.Metadata, &m)); err != nil {
		return envelope{}, record{}, fmt.Errorf("the stored job is corrupt: %w", err)
	}
	// River's own tools keep the record when they retry a job that gave up.
	if m.Record == nil || m.Record.Reason != "" && row.State != rivertype.JobStateDiscarded {
		return e, record{}, nil
	}
	return e, *m.Record, nil
}

// loadArgs sets e.Args from bide_args. It stays empty if the job was deleted.
func (db *database) loadArgs(ctx context.Context, jobID int64, e *envelope) error {
	if e.Version != externalFormat {
		return nil
	}
	err := db.readPool.QueryRowContext(ctx, db.expandSQL(selectArgsSQL), jobID).Scan(&e.Args)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

func (r *record) getProgress() bide.Progress {
	return bide.Progress{Attempts: r.Attempts, Position: backoff.Position{Pauses: r.Pauses, Elapsed: r.Paused, Draw: r.Draw}}
}

func (r *record) setProgress(p bide.Progress) {
	r.Attempts, r.Pauses, r.Paused, r.Draw = p.Attempts, p.Position.Pauses, p.Position.Elapsed, p.Position.Draw
}

// escapeReplacer replaces what JSON writes as an escape that PostgreSQL refuses:
// always for NUL, and for the others unless its encoding is UTF-8.
var escapeReplacer = strings.NewReplacer("\x00", "\uFFFD", "\u2028", "\n", "\u2029", "\n")

// formatError returns as much of err's text as every database accepts.
func formatError(err error) string {
	text := err.Error()
	if len(text) > maxErrorSize {
		text = text[:maxErrorSize] + "…"
	}
	return escapeReplacer.Replace(strings.ToValidUTF8(text, "\uFFFD"))
}

func (r *record) setError(err error, timedOut bool) {
	if !timedOut {
		r.Previous = ""
	} else if !r.TimedOut {
		r.Previous = r.Error
	}
	r.Error, r.TimedOut = formatError(err), timedOut
}

func (r *record) setReason(reason error, now time.Time) {
	r.Due, r.Reason = now, cmp.Or(formatError(reason), "unknown reason")
	for name, known := range reasons {
		if reason == known { //nolint:errorlint // the decision step never wraps a reason
			r.Reason = name
		}
	}
}

func (r *record) getElapsed(now time.Time) time.Duration {
	if r.Start.IsZero() {
		return 0
	}
	return max(now.Sub(r.Start), 0)
}

// getLastError returns an error with the text of the last attempt's.
func (r *record) getLastError() error {
	if r.Attempts == 0 {
		return nil
	}
	return errors.New(r.Error)
}

// getOutcome returns the error of a job that gave up.
func (r *record) getOutcome() *bide.Error {
	e := &bide.Error{Attempts: r.Attempts, Last: r.getLastError(), Reason: reasons[r.Reason], Elapsed: r.getElapsed(r.Due)}
	if e.Reason == nil {
		e.Reason = errors.New(r.Reason)
	}
	if r.Previous != "" {
		e.Previous = errors.New(r.Previous)
	}
	return e
}
