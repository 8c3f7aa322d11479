package backoff

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/bide/bide/internal/configfile"
)

const (
	keyMode   = "mode"
	keyPauses = "pauses"
)

// UnmarshalJSON reads the text form of [Parse], or an object with its keys,
// "mode", and for a custom schedule the array "pauses". An unknown key is an
// error. On an error, and for null, it leaves s unchanged.
func (s *Schedule) UnmarshalJSON(data []byte) error {
	switch {
	case configfile.IsNull(data):
		return nil
	case len(data) > 2*maxTextLength: // JSON adds quotes and indentation
		return errTextTooLong
	}
	if text, err := configfile.DecodeScalar(data); err == nil {
		return s.UnmarshalText([]byte(text))
	}
	entries, err := configfile.DecodeMapping(data)
	if err != nil {
		return errors.New(`expected a schedule: text such as "exponential 1s cap=30s", or a mapping with the key mode`)
	}
	parsed, err := parseMapping(entries)
	if err == nil {
		*s = parsed
	}
	return err
}

// UnmarshalYAML is [Schedule.UnmarshalJSON] for YAML libraries.
func (s *Schedule) UnmarshalYAML(unmarshal func(any) error) error {
	return configfile.UnmarshalYAML(unmarshal, s)
}

func parseMapping(entries []configfile.Entry) (Schedule, error) {
	modeIndex := slices.IndexFunc(entries, func(e configfile.Entry) bool { return configfile.NormalizeKey(e.Key) == keyMode })
	if modeIndex < 0 {
		return Schedule{}, fmt.Errorf("the schedule has no key %s: expected %s", keyMode, formatAlternatives(modeNames))
	}
	modeName, err := configfile.DecodeScalar(entries[modeIndex].Value)
	if err != nil {
		return Schedule{}, fmt.Errorf("%s: %w", keyMode, err)
	}
	b, err := newBuilder(modeName)
	if err != nil {
		return Schedule{}, err
	}
	for _, entry := range slices.Delete(entries, modeIndex, modeIndex+1) {
		if err := applyEntry(b, entry); err != nil {
			return Schedule{}, err
		}
	}
	return b.buildSchedule()
}

func applyEntry(b *builder, entry configfile.Entry) error {
	if configfile.IsNull(entry.Value) {
		return nil
	}
	if configfile.NormalizeKey(entry.Key) != keyPauses {
		value, err := configfile.DecodeScalar(entry.Value)
		if err != nil {
			return fmt.Errorf("%s: %w", quoteWord(entry.Key), err)
		}
		return b.setOption(entry.Key, value)
	}
	var pauses []json.RawMessage
	if json.Unmarshal(entry.Value, &pauses) != nil || b.schedule.mode != ModeCustom {
		return fmt.Errorf("%s: expected a list of durations, with the mode custom", keyPauses)
	}
	if b.schedule.custom != nil {
		return fmt.Errorf("%s is given twice", keyPauses)
	}
	for _, pause := range pauses {
		text, err := configfile.DecodeScalar(pause)
		if err != nil {
			return fmt.Errorf("%s: %w", keyPauses, err)
		}
		if err := b.appendPause(text); err != nil {
			return err
		}
	}
	return nil
}
