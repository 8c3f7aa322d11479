package integration_test

import (
	"strings"
	"testing"
	"time"

	yamlv2 "go.yaml.in/yaml/v2"
	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func TestYAML(t *testing.T) {
	type settings struct {
		Config   bide.Config
		Schedule backoff.Schedule
		Unset    backoff.Schedule
		Policy   bide.Policy
	}
	const file = `
config:
  backoff: &constant {mode: constant, first: 30s, max_attempts: 3}
  timeout: 5
  total_timeout: 2 min
  last_chance: 0.25
  abandon: yes
  timing: absolute
schedule: *constant
policy:
  backoff:
    mode: custom
    pauses: [1, 2s]
  idle_timeout: 1m
`
	schedule := backoff.Constant(30 * time.Second).MaxAttempts(3)
	expected := bide.Config{
		Backoff: schedule, Timeout: 5 * time.Second, TotalTimeout: 2 * time.Minute, LastChance: 250 * time.Millisecond,
		Abandon: true, Timing: bide.Absolute,
	}
	for name, library := range map[string]struct {
		marshal   func(any) ([]byte, error)
		unmarshal func([]byte, any) error
	}{"v2": {yamlv2.Marshal, yamlv2.Unmarshal}, "v3": {yamlv3.Marshal, yamlv3.Unmarshal}} {
		t.Run(name, func(t *testing.T) {
			text := []byte(file)
			for range 2 { // as typed, and as written back
				var got settings
				err := library.unmarshal(text, &got)
				if err != nil || got.Config != expected || got.Schedule != schedule || !got.Unset.IsZero() ||
					got.Policy.Backoff.String() != "custom 1s 2s" || got.Policy.IdleTimeout != time.Minute {
					t.Fatalf("%s\ngave %+v, %v", text, got, err)
				}
				got.Policy.OnRetry = bide.LogRetries(nil)
				if text, err = library.marshal(got); err != nil {
					t.Fatal(err)
				}
			}
			for text, expected := range map[string]string{
				"config: {timout: 5}":                  `unknown key "timout"`,
				"policy: {timout: 5}":                  `unknown key "timout"`,
				"config: {1: 5}":                       `unknown key "1"`,
				"config: {timeout: -5}":                "timeout: bad duration",
				"config: {timeout: .inf}":              "timeout: bad duration",
				"schedule: {mode: linear, frist: 30s}": `unknown key "frist"`,
				"schedule: [1s, 2s]":                   "expected a schedule",
			} {
				if err := library.unmarshal([]byte(text), new(settings)); err == nil || !strings.Contains(err.Error(), expected) {
					t.Errorf("%s: got %v, expected %s", text, err, expected)
				}
			}
		})
	}
}
