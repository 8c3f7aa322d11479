package durable_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/durable"
)

// The stores in testdata were written by releases that had format 1, and must
// always open. Never write them again: a new format gets files of its own.
var format1Fixtures = []string{"format1.db", "format1-sqlite.db", "format1-postgres.sql"}

func restoreFixture(t *testing.T, name string) (location string) {
	content := must(os.ReadFile("testdata/" + name))
	if !strings.HasSuffix(name, ".sql") {
		location = newSQLite(t)
		requireNoError(t, os.WriteFile(location, content, 0o600))
		return location
	}
	location = newPostgres(t)
	execSQL(t, location, string(content))
	return location
}

func TestFormat1(t *testing.T) {
	t.Parallel()
	for _, name := range format1Fixtures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			location := restoreFixture(t, name)
			openConcurrently(t, location, 8)
			verifyFormat1(t, openStore(t, location), name)
		})
	}
}

func verifyFormat1(t *testing.T, s *durable.Store, fixture string) {
	ctx := t.Context()
	var actual []string
	for _, job := range listJobs(t, s) {
		actual = append(actual, fmt.Sprintf("%d %s %q %s %s %d", job.ID, job.Task, job.Key, job.Args, job.State, job.Attempts))
	}
	expected := []string{
		`1 deliver "succeeded" {"URL":"https://example.com/succeeded"} succeeded 2`,
		`2 deliver "gave-up" {"URL":"https://example.com/gave-up"} gave up 2`,
		`3 deliver "pausing" {"URL":"https://example.com/pausing"} waiting 2`,
		`4 deliver "crashed" {"URL":"https://example.com/crashed"} running 2`,
		`5 deliver "cancelled" {"URL":"https://example.com/cancelled"} cancelled 0`,
		`6 deliver "" {"URL":"https://example.com/new"} waiting 0`,
	}
	if fixture != "format1.db" {
		expected = append(expected, `7 large "" "`+strings.Repeat("x", 20000)+`" waiting 0`)
	}
	if !slices.Equal(actual, expected) {
		t.Fatalf("got\n%.2000s", strings.Join(actual, "\n"))
	}
	expectGaveUp(t, s, 2, bide.ErrPermanent, 2, "410 Gone")
	pausing := must(s.Job(ctx, 3))
	expectError(t, pausing.Err, "503 Service Unavailable")
	if d := pausing.Due.Sub(pausing.Submitted); d.Round(time.Minute) != time.Hour {
		t.Errorf("due %v after it was submitted", d)
	}

	// Jobs 3 and 4 have paused for 10 ms and an hour, which leaves room for 3 ms.
	type hook struct{ URL string }
	var retries recorder[string]
	policy := bide.Policy{
		Backoff: backoff.Linear(ms).MaxElapsed(time.Hour + 13*ms),
		OnRetry: func(ctx context.Context, r bide.Retry) {
			job := durable.Current(ctx)
			retries.addValue(fmt.Sprint(job.Key, r.Attempt, r.Pause, (time.Since(job.Submitted)-r.Elapsed).Abs() < time.Minute))
		},
	}
	task := must(durable.Register(s, "deliver", policy, func(_ context.Context, h hook) error {
		if h.URL == "https://example.com/new" {
			return nil
		}
		return errFlaky
	}))
	if id := must(task.Submit(ctx, hook{}, durable.Key("pausing"))); id != 3 {
		t.Errorf("the key led to job %d", id)
	}

	// Whatever the date, the pauses and the leases have now ended.
	prefix := map[bool]string{true: "bide."}[strings.HasSuffix(fixture, ".sql")]
	must(s.DB().Exec("UPDATE " + prefix + "river_job SET scheduled_at = '2001-01-01 00:00:00.000', attempted_at = '2001-01-01 00:00:00.000'"))
	must(s.DB().Exec("DELETE FROM " + prefix + "river_leader"))
	runStore(t, s)
	expectGaveUp(t, s, 3, backoff.ErrMaxElapsed, 4)
	expectGaveUp(t, s, 4, backoff.ErrMaxElapsed, 4)
	requireNoError(t, waitForJob(t, s, 6))
	if actual := slices.Sorted(slices.Values(retries.getValues())); !slices.Equal(actual, []string{"crashed3 3ms true", "pausing3 3ms true"}) {
		t.Errorf("the retries were %q", actual)
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		db := openStore(t, location).DB()
		must(db.Exec("INSERT INTO " + getTable(location, "bide_schema") + " VALUES (3)"))
		_, err := durable.Open(t.Context(), location)
		expectError(t, err, "the store has schema version 3, and this program supports 2")
		must(db.Exec("INSERT INTO " + getTable(location, "river_migration") + " (line, version) VALUES ('main', 9)"))
		_, err = durable.Open(t.Context(), location)
		expectError(t, err, "River's schema version 9, and this program supports 8")
	})
}

func TestLargeArgumentsAreDeletedWithTheirJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		ctx, s := t.Context(), openStore(t, location)
		task := must(durable.Register[string](s, "task", bide.Policy{}, nil))
		first := strings.Repeat("a", 100_000)
		id := must(task.Submit(ctx, first, durable.Key("k")))
		must(task.Submit(ctx, strings.Repeat("b", 100_000), durable.Key("k")))
		if jobs := listJobs(t, s); len(jobs) != 1 || string(jobs[0].Args) != `"`+first+`"` {
			t.Errorf("the jobs are %.100v", jobs)
		}
		countRows := "SELECT count(*) FROM " + getTable(location, "bide_args")
		before := queryInt(t, s.DB(), countRows)
		requireNoError(t, s.Delete(ctx, id))
		if after := queryInt(t, s.DB(), countRows); before != 1 || after != 0 {
			t.Errorf("bide_args had %d rows before Delete, and %d after", before, after)
		}
	})
}

func TestUnreadableJobs(t *testing.T) {
	forEachStore(t, func(t *testing.T, location string) {
		s := openStore(t, location)
		log := captureLog(s)
		task := must(durable.Register(s, "task", bide.Policy{}, returnSuccess))
		ids := submitAll(t, s, task, 2)
		must(s.DB().Exec("UPDATE "+getJobTable(location)+` SET args = '{"version":3,"args":[]}' WHERE id = $1`, ids[0]))
		must(s.DB().Exec("UPDATE "+getJobTable(location)+` SET args = '{"version":1,"args":"[]"}' WHERE id = $1`, ids[1]))
		runStore(t, s)

		// Arguments of another type will never do; a newer format is for a newer program.
		expectGaveUp(t, s, ids[1], bide.ErrPermanent, 1, "cannot decode the arguments")
		waitUntil(t, "the job is put off", func() bool { return time.Until(must(s.Job(t.Context(), ids[0])).Due) > time.Second })
		expectError(t, waitForState(t, s, ids[0], durable.Waiting, 0).Err, "stored in format 3")
		if !strings.Contains(log.String(), "stored in format 3") {
			t.Error("the log is silent")
		}
	})
}
