package bide

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/configfile"
)

// A Config is the part of a [Policy] that is data, as a configuration file holds
// it. It reads and writes JSON, and YAML through the usual libraries:
//
//	backoff: exponential 200ms cap=30s random=equal
//	timeout: 2s
//	total_timeout: 60
//
// A duration is text, as [backoff.ParseDuration] reads it, or a number of
// seconds. The schedule is text or a mapping. Keys may also be written as
// total-timeout or totalTimeout. An unknown or repeated key is an error. A key
// that is absent or null leaves its field unchanged, so defaults may be set first.
type Config struct {
	Backoff          backoff.Schedule `json:"backoff" yaml:"backoff"`
	Timeout          time.Duration    `json:"timeout" yaml:"timeout"`
	IdleTimeout      time.Duration    `json:"idle_timeout" yaml:"idle_timeout"`
	TotalTimeout     time.Duration    `json:"total_timeout" yaml:"total_timeout"`
	MaxRetryDuration time.Duration    `json:"max_retry_duration" yaml:"max_retry_duration"`
	LastChance       time.Duration    `json:"last_chance" yaml:"last_chance"`
	ResetAfter       time.Duration    `json:"reset_after" yaml:"reset_after"`
	Timing           Timing           `json:"timing" yaml:"timing"` // "relative" or "absolute"
	Abandon          bool             `json:"abandon" yaml:"abandon"`
}

// BuildPolicy returns the Policy with c's fields, or the error of [Policy.Err].
func (c Config) BuildPolicy() (Policy, error) {
	var p Policy
	p.applyConfig(c)
	if err := p.validate(); err != nil {
		return Policy{}, err
	}
	return p, nil
}

func (p *Policy) applyConfig(c Config) {
	p.Backoff, p.Timing, p.Abandon = c.Backoff, c.Timing, c.Abandon
	p.Timeout, p.IdleTimeout, p.TotalTimeout = c.Timeout, c.IdleTimeout, c.TotalTimeout
	p.MaxRetryDuration, p.LastChance, p.ResetAfter = c.MaxRetryDuration, c.LastChance, c.ResetAfter
}

func (p *Policy) getConfig() Config {
	return Config{p.Backoff, p.Timeout, p.IdleTimeout, p.TotalTimeout, p.MaxRetryDuration, p.LastChance, p.ResetAfter, p.Timing, p.Abandon}
}

type configField struct {
	key     string
	pointer any
}

func (c *Config) listFields() []configField {
	return []configField{
		{"backoff", &c.Backoff}, {"timeout", &c.Timeout}, {"idle_timeout", &c.IdleTimeout},
		{"total_timeout", &c.TotalTimeout}, {"max_retry_duration", &c.MaxRetryDuration},
		{"last_chance", &c.LastChance}, {"reset_after", &c.ResetAfter}, {"timing", &c.Timing}, {"abandon", &c.Abandon},
	}
}

// UnmarshalJSON implements [json.Unmarshaler]. On an error it leaves c unchanged.
func (c *Config) UnmarshalJSON(data []byte) error {
	if configfile.IsNull(data) {
		return nil
	}
	entries, err := configfile.DecodeMapping(data)
	if err != nil {
		return fmt.Errorf("bad retry configuration: %w", err)
	}
	parsed := *c
	fields := parsed.listFields()
	isSeen := make([]bool, len(fields))
	for _, entry := range entries {
		key := configfile.NormalizeKey(entry.Key)
		index := slices.IndexFunc(fields, func(f configField) bool { return configfile.NormalizeKey(f.key) == key })
		switch {
		case index < 0:
			return newUnknownKeyError(entry.Key, fields)
		case isSeen[index]:
			return fmt.Errorf("bad retry configuration: %s is given twice", fields[index].key)
		}
		isSeen[index] = true
		if err := decodeField(fields[index].pointer, entry.Value); err != nil {
			return fmt.Errorf("bad retry configuration: %s: %w", fields[index].key, err)
		}
	}
	*c = parsed
	return nil
}

func newUnknownKeyError(key string, fields []configField) error {
	var keys []string
	for _, field := range fields {
		keys = append(keys, field.key)
	}
	return fmt.Errorf("bad retry configuration: unknown key %.60q: expected one of %s (limits such as max-attempts belong in backoff)", key, strings.Join(keys, ", "))
}

var timingNames = []string{Relative: "relative", Absolute: "absolute"}

func decodeField(pointer any, data []byte) error {
	if configfile.IsNull(data) {
		return nil
	}
	if schedule, ok := pointer.(*backoff.Schedule); ok {
		return schedule.UnmarshalJSON(data)
	}
	text, err := configfile.DecodeScalar(data)
	if err != nil {
		return err
	}
	word := strings.ToLower(strings.TrimSpace(text))
	switch pointer := pointer.(type) {
	case *time.Duration:
		*pointer, err = backoff.ParseDuration(text)
	case *Timing:
		index := slices.Index(timingNames, word)
		if *pointer = Timing(index); index < 0 {
			err = fmt.Errorf("bad value %.60q: expected relative or absolute", text)
		}
	case *bool:
		// YAML 1.1 reads yes and on as booleans, and YAML 1.2 as text.
		if *pointer = slices.Contains([]string{"true", "yes", "on"}, word); !*pointer && !slices.Contains([]string{"false", "no", "off"}, word) {
			err = fmt.Errorf("bad value %.60q: expected true or false", text)
		}
	}
	return err
}

// listAttrs returns the fields that are set, other than Backoff, as a file has them.
func (c *Config) listAttrs() (attrs []slog.Attr) {
	for _, field := range c.listFields() {
		switch value := field.pointer.(type) {
		case *time.Duration:
			if *value != 0 {
				attrs = append(attrs, slog.String(field.key, backoff.FormatDuration(*value)))
			}
		case *Timing:
			if *value == Absolute {
				attrs = append(attrs, slog.String(field.key, timingNames[Absolute]))
			}
		case *bool:
			if *value {
				attrs = append(attrs, slog.Bool(field.key, true))
			}
		}
	}
	return attrs
}

// MarshalYAML returns the fields that are set, as a mapping. It refuses a Config
// that could not be read back.
func (c Config) MarshalYAML() (any, error) {
	_, policyErr := c.BuildPolicy()
	text, scheduleErr := c.Backoff.MarshalText()
	if err := cmp.Or(policyErr, scheduleErr); err != nil {
		return nil, err
	}
	mapping := map[string]any{}
	for _, attr := range c.listAttrs() {
		mapping[attr.Key] = attr.Value.Any()
	}
	if !c.Backoff.IsZero() {
		mapping["backoff"] = string(text)
	}
	return mapping, nil
}

// MarshalJSON is [Config.MarshalYAML] for JSON.
func (c Config) MarshalJSON() ([]byte, error) {
	mapping, err := c.MarshalYAML()
	if err != nil {
		return nil, err
	}
	return json.Marshal(mapping)
}

// UnmarshalYAML is [Config.UnmarshalJSON] for YAML libraries.
func (c *Config) UnmarshalYAML(unmarshal func(any) error) error {
	return configfile.UnmarshalYAML(unmarshal, c)
}
