package statem_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide/statem"
)

func TestTraceReportsEveryStep(t *testing.T) {
	var steps []string
	runInBubble(t, func(t *testing.T, h *harness) {
		h.run(func(t *turn) next {
			t.Insert(1)
			t.SetEventTimeout(ms, nil)
			t.SetStateTimeout(ms, command(func(t *turn) next { t.SetEventTimeout(ms, 2); return t.Keep() }))
			t.SetNamedTimeout("x", time.Second, 3)
			return t.Goto("up")
		})
		advanceTime(time.Second)
		h.startCall(t.Context(), &request{run: postponeCall})
		h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond.MaxAttempts(2), Failure: down})
		advanceTime(time.Second)
	}, func(s *spec) {
		s.Trace = func(s statem.Step[string, int, any]) {
			event, _ := s.Event.(int)
			steps = append(steps, fmt.Sprintf("%v %s>%s %d%s %v %v %d %v %v",
				s.Kind, s.From, s.To, event, s.Name, s.Postponed, s.Waiting, s.Attempt, s.Pause, s.Err != nil))
		}
	})
	assertEqual(t, "steps", steps, []string{
		"init idle>idle 0 false false 0 0s false",
		"enter idle>idle 0 false false 0 0s false",
		"cast idle>up 0 false false 0 0s false",
		"enter idle>up 0 false false 0 0s false",
		"insert up>up 1 false false 0 0s false",
		"state timeout up>up 0 false false 0 0s false",
		"event timeout up>up 2 false false 0 0s false",
		"named timeout up>up 3x false false 0 0s false",
		"call up>up 0 true false 0 0s false",
		"cast up>up 0 false true 0 0s false",
		"call up>up 0 true true 0 0s false",
		"retry up>up 0 false true 1 1s true",
		"wait end up>down 0 false false 0 0s true",
		"enter up>down 0 false false 0 0s false",
		"call down>down 0 true false 0 0s false",
		"stop down>down 0 false false 0 0s false",
	})
	assertEqual(t, "an unknown kind", statem.Kind(99).String(), "Kind(99)")
}

type login struct{ password string }

type redacted struct{ login }

func (redacted) LogValue() slog.Value { return slog.StringValue("a login") }

func TestLogStepsOmitsSecrets(t *testing.T) {
	out := captureDefaultLog(t)
	runInBubble(t, func(_ *testing.T, h *harness) {
		h.cast(login{"hunter2"}, "hunter2", redacted{login{"hunter2"}}, (*time.Time)(nil))
		h.run(func(t *turn) next { t.SetNamedTimeout("a\nb", 0, nil); return t.Keep() })
	}, func(s *spec) { s.Trace = statem.LogSteps[string, int, any](nil) })
	log := out.String()
	for _, expected := range []string{"event=statem_test.login", "event=string", `event="a login"`, `name="a\nb"`, "msg=stop state=idle\n"} {
		if !strings.Contains(log, expected) || strings.Contains(log, "hunter2") {
			t.Errorf("expected %s, and no password, in:\n%s", expected, log)
		}
	}
}
