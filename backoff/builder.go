package backoff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bide/bide/internal/configfile"
)

const (
	keyBasis       = "basis"
	keyScale       = "scale"
	keyFirst       = "first"
	keyOffset      = "offset"
	keyJitter      = "jitter"
	keyRandom      = "random"
	keySeed        = "seed"
	keyCap         = "cap"
	keyMaxAttempts = "max-attempts"
	keyMaxRetries  = "max-retries"
	keyMaxElapsed  = "max-elapsed"

	unlimited       = "unlimited"
	defaultModeName = "default"
)

var keys = []string{
	keyBasis, keyScale, keyFirst, keyOffset, keyJitter, keyRandom, keySeed,
	keyCap, keyMaxAttempts, keyMaxRetries, keyMaxElapsed,
}

// findName returns the index in names of word, or of the name for which other
// libraries use word, or -1.
func findName(names []string, word string) int {
	word = configfile.NormalizeKey(word)
	switch word {
	case "exp", "expo":
		word = "exponential"
	case "fixed", "const":
		word = "constant"
	case "fib":
		word = "fibonacci"
	case "poly":
		word = "polynomial"
	case "full":
		word = "always"
	case "factor", "multiplier":
		word = keyBasis
	case "initial", "initialdelay", "initialinterval":
		word = keyFirst
	case "maxdelay", "maxinterval":
		word = keyCap
	case "attempts", "retries":
		word = "max" + word
	}
	return slices.IndexFunc(names, func(name string) bool { return configfile.NormalizeKey(name) == word })
}

// A builder makes a Schedule from a mode and options given as text.
type builder struct {
	schedule Schedule
	seenKeys []string
}

func newBuilder(modeName string) (*builder, error) {
	if configfile.NormalizeKey(modeName) == defaultModeName {
		return new(builder), nil
	}
	index := findName(modeNames, modeName)
	if index < 0 {
		return nil, newUnknownWordError("mode", modeName, modeNames)
	}
	return &builder{schedule: New(Mode(index + 1))}, nil
}

func (b *builder) hasKey(key string) bool { return slices.Contains(b.seenKeys, key) }

func (b *builder) buildSchedule() (Schedule, error) {
	if b.hasKey(keyFirst) && b.hasKey(keyScale) {
		return Schedule{}, errors.New("the first pause and scale contradict each other: give one of them")
	}
	if b.schedule.isZero() {
		return Schedule{}, nil
	}
	b.schedule.updateDerivedFlags()
	if err := b.schedule.Err(); err != nil {
		return Schedule{}, err
	}
	return b.schedule, nil
}

func (b *builder) appendPause(text string) error {
	pause, err := ParseDuration(text)
	if err != nil {
		return fmt.Errorf("custom: %w", err)
	}
	b.schedule.custom = cmp.Or(b.schedule.custom, new(custom))
	b.schedule.custom.list = append(b.schedule.custom.list, pause)
	return nil
}

func (b *builder) setOption(typedKey, value string) error {
	index := findName(keys, typedKey)
	switch {
	case configfile.NormalizeKey(typedKey) == "max":
		return fmt.Errorf("max is ambiguous: expected %s for the longest pause, %s for a count, or %s for the sum of the pauses", keyCap, keyMaxAttempts, keyMaxElapsed)
	case index < 0:
		return newUnknownWordError("key", typedKey, keys)
	}
	key := keys[index]
	if key == keyJitter && findName(randomNames, value) >= 0 {
		key = keyRandom // "jitter=full" is the usual term for it
	}
	if b.hasKey(key) {
		return fmt.Errorf("%s is given twice", key)
	}
	b.seenKeys = append(b.seenKeys, key)
	schedule, err := applyOption(b.schedule, key, strings.TrimSpace(value))
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	b.schedule = schedule
	return nil
}

func applyOption(s Schedule, key, value string) (Schedule, error) {
	switch key {
	case keyBasis:
		basis, err := parseNumber(value)
		return s.Basis(basis), err
	case keyRandom:
		index := findName(randomNames, value)
		if index < 0 {
			return s, newUnknownWordError("kind", value, randomNames)
		}
		return s.Random(Random(index)), nil
	case keySeed:
		seed, err := strconv.ParseUint(value, 10, 64)
		if err != nil {
			return s, fmt.Errorf("bad number %s: expected a whole number from 0", quoteWord(value))
		}
		return s.Seed(seed), nil
	case keyMaxAttempts:
		count, err := parseCount(value)
		return s.MaxAttempts(count), err
	case keyMaxRetries:
		count, err := parseCount(value)
		return s.MaxRetries(count), err
	}
	if number, isPercentage := strings.CutSuffix(value, "%"); key == keyJitter && isPercentage {
		percentage, err := parseNumber(strings.TrimSpace(number))
		return s.JitterPercent(percentage), err
	}
	if key == keyMaxElapsed && strings.EqualFold(value, unlimited) {
		return s.MaxElapsed(maxDuration), nil
	}
	d, err := ParseDuration(value)
	return applyDurationOption(s, key, d), err
}

func applyDurationOption(s Schedule, key string, d time.Duration) Schedule {
	switch key {
	case keyScale:
		return s.Scale(d)
	case keyFirst:
		return s.Scale(d).withFlag(hasFirst)
	case keyOffset:
		return s.Offset(d)
	case keyJitter:
		return s.Jitter(d)
	case keyCap:
		return s.Cap(d)
	}
	return s.MaxElapsed(d)
}

func parseNumber(value string) (float64, error) {
	number, err := strconv.ParseFloat(value, 64)
	if err != nil {
		return 0, fmt.Errorf("bad number %s: expected one such as 2 or 1.5", quoteWord(value))
	}
	return number, nil
}

func parseCount(value string) (int, error) {
	if strings.EqualFold(value, unlimited) {
		return Unlimited, nil
	}
	count, err := strconv.Atoi(strings.TrimSuffix(value, ".0")) // some JSON writers have only floats
	if err != nil || count < 0 {
		return 0, fmt.Errorf("bad count %s: expected a whole number from 0, or %s", quoteWord(value), unlimited)
	}
	return count, nil
}
