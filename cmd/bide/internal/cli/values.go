package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/bide/bide/backoff"
)

// NewValue returns a flag value that parse reads into *p. Help shows kind as its
// placeholder, and the present *p, as format writes it, as its default; it
// leaves out a default of "" or "0", and any if format is nil.
func NewValue[T any](p *T, kind string, parse func(string) (T, error), format func(T) string) pflag.Value {
	return &value[T]{p, kind, parse, format}
}

type value[T any] struct {
	p      *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v *value[T]) Type() string { return v.kind }

func (v *value[T]) String() string {
	if v.format == nil {
		return ""
	}
	return v.format(*v.p)
}

func (v *value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.p = parsed
	}
	return err
}

// NewDurationValue returns a flag value for a duration, whose default is *p.
func NewDurationValue(p *time.Duration) pflag.Value {
	return NewValue(p, "DURATION", backoff.ParseDuration, func(d time.Duration) string {
		if d == 0 {
			return "0"
		}
		return backoff.FormatDuration(d)
	})
}

// NewScheduleValue returns a flag value for a schedule, whose default is *p.
func NewScheduleValue(p *backoff.Schedule) pflag.Value {
	return NewValue(p, "SCHEDULE", backoff.Parse, backoff.Schedule.String)
}
