package bide

import (
	"log/slog"

	"github.com/bide/bide/internal/configfile"
)

// Without these methods an encoder would read 5 as five nanoseconds, and fail or
// panic on the hooks.

// MarshalJSON writes p's [Config].
func (p Policy) MarshalJSON() ([]byte, error) { return p.getConfig().MarshalJSON() }

// MarshalYAML writes p's [Config].
func (p Policy) MarshalYAML() (any, error) { return p.getConfig().MarshalYAML() }

// UnmarshalJSON reads a [Config] into p, and leaves its other fields unchanged.
func (p *Policy) UnmarshalJSON(data []byte) error {
	config := p.getConfig()
	err := config.UnmarshalJSON(data)
	p.applyConfig(config)
	return err
}

// UnmarshalYAML is [Policy.UnmarshalJSON] for YAML libraries.
func (p *Policy) UnmarshalYAML(unmarshal func(any) error) error {
	return configfile.UnmarshalYAML(unmarshal, p)
}

// LogValue implements [slog.LogValuer]. It is a group of the schedule, the other
// fields of p's [Config] that are set, and whether there is a Budget or a Throttle.
func (p Policy) LogValue() slog.Value {
	config := p.getConfig()
	attrs := append([]slog.Attr{slog.String("backoff", p.Backoff.String())}, config.listAttrs()...)
	if p.Budget != nil {
		attrs = append(attrs, slog.Bool("budget", true))
	}
	if p.Throttle != nil {
		attrs = append(attrs, slog.Bool("throttle", true))
	}
	return slog.GroupValue(attrs...)
}
