package statem_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide/statem"
)

func TestRecorderDrawsEachTransitionOnce(t *testing.T) {
	var recorder statem.Recorder[string, int, any]
	for range 2 {
		runInBubble(t, func(_ *testing.T, h *harness) {
			h.cast("a secret", time.Monday)
			h.startWait(&wait{Attempt: h.newAttempt(errDown), Backoff: everySecond.MaxAttempts(3), During: new("dialing"), Failure: down})
			advanceTime(time.Minute)
			h.StopNow(errDown)
		}, func(s *spec) { s.Trace = recorder.RecordStep })
	}
	var diagram strings.Builder
	requireNoError(t, recorder.WriteMermaid(&diagram))
	assertEqual(t, "diagram", diagram.String(), `stateDiagram-v2
    state "idle" as s0
    state "dialing" as s1
    state "down" as s2
    [*] --> s0
    s0 --> s0: string<br>Monday
    s0 --> s1: statem#95;test.command
    s1 --> s1: attempt failed
    s1 --> s2: wait failed
    s2 --> [*]: error
`)
}

func TestRecorderKeepsNamesAsText(t *testing.T) {
	const text = `((?:[\pL\p{Nd} ().,]|#\d+;)+)`
	layout := regexp.MustCompile(`^stateDiagram-v2\n    state "` + text + `" as s0\n    s0 --> s0: ` + text + `\n$`)
	entity, statement := regexp.MustCompile(`#\d+;`), regexp.MustCompile(`(?i)direction\s`)
	fragments := rapid.OneOf(rapid.StringN(1, 5, -1), rapid.SampledFrom([]string{
		`"`, "\n", " --> ", "[*]", "<script>", "%%{init}", "#35;", "direction LR", "<<fork>>", "**", ":::",
	}))
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(fragments, 1, 4).Draw(t, "fragments"), "")
		recorder := statem.Recorder[string, int, string]{FormatEvent: func(event string) string { return event }}
		recorder.RecordStep(statem.Step[string, int, string]{Kind: statem.KindCast, From: name, To: name, Event: name})
		var diagram strings.Builder
		err := recorder.WriteMermaid(&diagram)
		match := layout.FindStringSubmatch(diagram.String())
		if err != nil || match == nil || statement.MatchString(diagram.String()) {
			t.Fatalf("got %v and:\n%s", err, &diagram)
		}
		for _, escaped := range match[1:] {
			decoded := entity.ReplaceAllStringFunc(escaped, func(code string) string {
				char, _ := strconv.Atoi(strings.Trim(code, "#;"))
				return string(rune(char))
			})
			if decoded != name {
				t.Fatalf("%q reads as %q, expected %q", escaped, decoded, name)
			}
		}
	})
}

func TestRecorderRefusesTooManyTransitions(t *testing.T) {
	var recorder statem.Recorder[int, int, int]
	for state := range 10_000 {
		recorder.RecordStep(statem.Step[int, int, int]{Kind: statem.KindCast, To: state})
	}
	requireNoError(t, recorder.WriteMermaid(new(strings.Builder)))
	recorder.RecordStep(statem.Step[int, int, int]{Kind: statem.KindCast, To: -1})
	assertErrorContains(t, recorder.WriteMermaid(new(strings.Builder)), "more than 10000 distinct transitions")
}
