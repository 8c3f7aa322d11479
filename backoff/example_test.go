package backoff_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/bide/bide/backoff"
)

func Example() {
	s := backoff.Exponential(100*time.Millisecond, 2).Cap(time.Second).MaxAttempts(7)
	fmt.Println(slices.Collect(s.Pauses()))
	fmt.Println(s)
	// Output:
	// [100ms 200ms 400ms 800ms 1s 1s]
	// exponential 100ms cap=1s max-attempts=7
}

func ExampleParse() {
	s, err := backoff.Parse("fibonacci 1s max-elapsed=15s")
	fmt.Println(slices.Collect(s.Pauses()), err)

	_, err = backoff.Parse("fibonacci random=lots")
	fmt.Println(err)
	// Output:
	// [1s 1s 2s 3s 5s] <nil>
	// random: unknown kind "lots": expected none, always, increasing, first, equal or decorrelated
}

func ExampleCursor() {
	cursor := backoff.Linear(time.Second).MaxRetries(2).Cursor()
	for {
		pause, err := cursor.Pause()
		if err != nil {
			fmt.Println(err)
			break
		}
		fmt.Println(pause)
	}
	// Output:
	// 1s
	// 2s
	// max-retries reached
}

func ExampleSchedule_Bounds() {
	s := backoff.Exponential(time.Second, 2).Random(backoff.RandomEqual).MaxRetries(3)
	least, greatest := s.Bounds()
	fmt.Println(slices.Collect(least.Pauses()), slices.Collect(greatest.Pauses()))
	// Output: [500ms 1s 2s] [1s 2s 4s]
}
