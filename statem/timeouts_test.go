package statem_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestNamedTimeoutsAgainstAMap has many more names than the traces do, and ties.
func TestNamedTimeoutsAgainstAMap(t *testing.T) {
	type action struct {
		name  string
		after time.Duration // negative to cancel
	}
	type pending struct {
		at       time.Duration
		sequence int
	}
	actions := rapid.Custom(func(t *rapid.T) action {
		return action{strconv.Itoa(rapid.IntRange(0, 40).Draw(t, "name")), time.Duration(rapid.IntRange(-8, 30).Draw(t, "after")) * ms}
	})
	rapid.Check(t, func(rt *rapid.T) {
		steps := rapid.SliceOfN(rapid.SliceOfN(actions, 0, 60), 1, 6).Draw(rt, "steps")
		var actual, expected []string
		runInBubble(t, func(_ *testing.T, h *harness) {
			model, sequence := map[string]pending{}, 0
			for i, step := range append(steps, nil, nil, nil, nil) {
				now := time.Duration(i) * 10 * ms
				h.run(func(t *turn) next {
					for _, a := range step {
						if sequence++; a.after < 0 {
							t.CancelNamedTimeout(a.name)
							delete(model, a.name)
						} else {
							t.SetNamedTimeout(a.name, a.after, a.name)
							model[a.name] = pending{now + a.after, sequence}
						}
					}
					return t.Keep()
				})
				advanceTime(10 * ms)
				for _, name := range slices.SortedFunc(maps.Keys(model), func(a, b string) int {
					return cmp.Or(cmp.Compare(model[a].at, model[b].at), model[a].sequence-model[b].sequence)
				}) {
					if at := model[name].at; at <= now+10*ms {
						expected = append(expected, fmt.Sprint(at, " ", name, " in idle"))
						delete(model, name)
					}
				}
			}
			actual = h.takeLog()
		})
		if !slices.Equal(actual, expected) {
			rt.Fatalf("got %q\nexpected %q", actual, expected)
		}
	})
}
