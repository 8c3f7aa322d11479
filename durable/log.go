package durable

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

var discardLogger = slog.New(slog.DiscardHandler)

// newRateLimitedLogger passes on only warnings and errors, and each message at
// most once in 10 s: River reports every poll that fails while the database is down.
func newRateLimitedLogger(l *slog.Logger) *slog.Logger {
	return slog.New(rateLimitedHandler{l.Handler(), &logHistory{lastTimes: map[string]time.Time{}}})
}

type rateLimitedHandler struct {
	slog.Handler
	history *logHistory
}

type logHistory struct {
	sync.Mutex
	lastTimes map[string]time.Time // by message, of which there is a fixed set
}

func (h rateLimitedHandler) Enabled(ctx context.Context, level slog.Level) bool {
	if level >= slog.LevelError && errors.Is(ctx.Err(), context.Canceled) {
		return false // River reports a query that a shutdown interrupted as an error
	}
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h rateLimitedHandler) Handle(ctx context.Context, r slog.Record) error {
	const minInterval = 10 * time.Second
	h.history.Lock()
	isRepeat := r.Time.Sub(h.history.lastTimes[r.Message]) < minInterval
	if !isRepeat {
		h.history.lastTimes[r.Message] = r.Time
	}
	h.history.Unlock()
	if isRepeat {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h rateLimitedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return rateLimitedHandler{h.Handler.WithAttrs(attrs), h.history}
}

func (h rateLimitedHandler) WithGroup(name string) slog.Handler {
	return rateLimitedHandler{h.Handler.WithGroup(name), h.history}
}
