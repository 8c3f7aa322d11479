package bide_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

var fullConfig = bide.Config{
	Backoff: backoff.Constant(30 * sec).MaxAttempts(3), Timeout: 5 * sec, IdleTimeout: 1500 * ms, TotalTimeout: time.Hour,
	MaxRetryDuration: 15 * time.Minute, LastChance: 100 * ms, ResetAfter: time.Minute, Timing: bide.Absolute, Abandon: true,
}

const fullConfigJSON = `{"abandon":true,"backoff":"constant 30s max-attempts=3","idle_timeout":"1.5s","last_chance":"100ms",` +
	`"max_retry_duration":"15m","reset_after":"1m","timeout":"5s","timing":"absolute","total_timeout":"1h"}`

func TestConfigReadsJSON(t *testing.T) {
	for _, text := range []string{
		fullConfigJSON,
		`{"Backoff": {"first": 30, "MODE": "Fixed", "max_attempts": 3}, "timeout": 5, "idleTimeout": 1.5, "total-timeout": "1 hour",
		  "MaxRetryDuration": "15min", "last_chance": 1e-1, "reset_after": " 60 ", "timing": "Absolute", "abandon": "yes"}`,
	} {
		var config bide.Config
		if err := json.Unmarshal([]byte(text), &config); err != nil || config != fullConfig {
			t.Errorf("%s: got %+v, %v", text, config, err)
		}
	}
	config := fullConfig
	if err := json.Unmarshal([]byte(`{"timeout": null, "backoff": null}`), &config); err != nil || config != fullConfig {
		t.Errorf("absent keys changed the defaults to %+v, %v", config, err)
	}
}

func TestConfigErrorsNameTheKey(t *testing.T) {
	for text, expected := range map[string]string{
		`{"timeout": 1, "timout": 1}`:                   `unknown key "timout"`,
		`{"max_attempts": 3}`:                           "belong in backoff",
		`{"total_timeout": -1}`:                         "total_timeout: bad duration",
		`{"idle_timeout": "soon"}`:                      "idle_timeout: bad duration",
		`{"timeout": true}`:                             "timeout: bad duration",
		`{"timeout": [1]}`:                              "timeout: expected a single value",
		`{"timeout": 1, "Timeout": 2}`:                  "timeout is given twice",
		`{"timing": 1}`:                                 "timing: bad value",
		`{"abandon": "maybe"}`:                          "abandon: bad value",
		`{"backoff": {"mode": "linear", "frist": "1"}}`: `backoff: unknown key "frist"`,
		`"2s"`: "expected a mapping",
	} {
		config := fullConfig
		if err := json.Unmarshal([]byte(text), &config); err == nil || !strings.Contains(err.Error(), expected) || config != fullConfig {
			t.Errorf("%s: got %v and %+v, expected %q", text, err, config, expected)
		}
	}
	if _, err := (bide.Config{ResetAfter: -1}).BuildPolicy(); err == nil || !strings.Contains(err.Error(), "ResetAfter") {
		t.Errorf("got %v", err)
	}
}

func TestConfigCoversEveryDataField(t *testing.T) {
	policy, err := fullConfig.BuildPolicy()
	if err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(policy).Fields() {
		if kind := value.Kind(); kind == reflect.Func || kind == reflect.Chan || kind == reflect.Pointer {
			continue
		}
		if expected := reflect.ValueOf(fullConfig).FieldByName(field.Name); !expected.IsValid() || expected.IsZero() || !value.Equal(expected) {
			t.Errorf("Policy.%s is %v, and Config has %v", field.Name, value, expected)
		}
	}
}

func TestPolicyEncodesAsItsConfig(t *testing.T) {
	policy := bide.Policy{OnRetry: bide.LogRetries(nil), Budget: new(bide.Budget)}
	if err := json.Unmarshal([]byte(fullConfigJSON), &policy); err != nil || policy.OnRetry == nil {
		t.Fatalf("got %v, or lost the hook", err)
	}
	if text, err := json.Marshal(policy); string(text) != fullConfigJSON {
		t.Errorf("got %s, %v", text, err)
	}
	var log bytes.Buffer
	slog.New(slog.NewTextHandler(&log, nil)).Info("start", "retry", bide.Policy{Timeout: sec, Budget: policy.Budget})
	if expected := `retry.backoff="exponential 100ms cap=10s random=always" retry.timeout=1s retry.budget=true` + "\n"; !strings.HasSuffix(log.String(), expected) {
		t.Errorf("logged %q", &log)
	}
}

// FuzzConfig checks that whatever is accepted is valid, and survives a round trip.
func FuzzConfig(f *testing.F) {
	for _, text := range []string{fullConfigJSON, `{}`, `{"backoff": {"mode": "custom", "pauses": [1, "2s"], "jitter": "5%"}}`, `{"backoff": "default max-attempts=9"}`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var config, reread bide.Config
		if len(text) > 1000 || json.Unmarshal([]byte(text), &config) != nil {
			return
		}
		_, buildErr := config.BuildPolicy()
		written, marshalErr := json.Marshal(config)
		if err := errors.Join(buildErr, marshalErr, json.Unmarshal(written, &reread)); err != nil || !reflect.DeepEqual(config, reread) {
			t.Fatalf("%s was written as %s: %v", text, written, err)
		}
	})
}
