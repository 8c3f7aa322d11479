// Package durable times bide's durable jobs beside River, on SQLite and on
// PostgreSQL.
//
// Every job fails once and then succeeds. All contenders have 100 workers, and
// commits that wait for the disk. Tuned River has what bide has, a FetchCooldown
// of 2 ms and no indexes on arguments and metadata, and a FetchPollInterval of 20 ms.
package durable

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/internal/testserver"
)

const (
	defaultRiver = "River"
	tunedRiver   = "tuned River"

	throughputJobCount = 5000
	throughputPause    = 10 * time.Millisecond
	latenessJobCount   = 21 // for each pause
	idleTaskCount      = 300
)

// Run prints the group's cases.
func Run(t *measure.Table) {
	dir := measure.Must(os.MkdirTemp("", "bide-bench"))
	defer os.RemoveAll(dir)
	stores := []store{newSQLiteStore(dir)}
	server, err := testserver.Postgres()
	if errors.Is(err, testserver.ErrAbsent) && os.Getenv("CI") == "" {
		fmt.Fprintln(os.Stderr, "skipping PostgreSQL:", err)
	} else {
		measure.Check(err)
		defer server.Close()
		stores = append(stores, newPostgresStore(server.URL))
	}

	for _, s := range stores {
		newTrial := func(name string) measure.Trial {
			return measure.Trial{Name: name, Run: func() float64 { return measureThroughput(s, name) }}
		}
		t.Case(s.name+": 5,000 jobs that fail once",
			measure.Sample(s.roundCount, measure.PerSecond, newTrial(measure.Bide), newTrial(tunedRiver)), measure.Better(0.9, tunedRiver))
		t.Case(s.name+": share of a core for an idle process with 300 tasks",
			measure.Sample(1, measure.Percent, measure.Trial{Name: measure.Bide, Run: func() float64 { return measureIdleCPU(s) }}), measure.AtMost(5))
	}
	reportLateness(t, stores)
}

// measureThroughput returns the jobs per second from the start of the workers
// until the store has every success.
func measureThroughput(s store, contender string) float64 {
	w := newWorkload(throughputJobCount, throughputPause)
	q := s.openQueue(contender, w)
	defer q.close()
	q.insertJobs(throughputJobCount)
	start := time.Now()
	q.start()
	<-w.done
	for q.countSuccesses() < throughputJobCount {
		time.Sleep(5 * time.Millisecond)
	}
	return throughputJobCount / time.Since(start).Seconds()
}

func measureIdleCPU(s store) float64 {
	const warmUpTime, sampleTime = 5 * time.Second, 3 * time.Second
	jobs := measure.Must(durable.Open(ctx, s.createDatabase()))
	defer jobs.Close()
	for i := range idleTaskCount {
		measure.Must(durable.Register(jobs, fmt.Sprint("task", i), bide.Policy{}, func(context.Context, int) error { return nil }))
	}
	go func() { measure.Check(jobs.Run(ctx)) }()
	time.Sleep(warmUpTime)
	start, startCPU := time.Now(), measure.CPUTime()
	time.Sleep(sampleTime)
	return 100 * float64(measure.CPUTime()-startCPU) / float64(time.Since(start))
}

// reportLateness runs all its cases at once, since they do little but wait.
func reportLateness(t *measure.Table, stores []store) {
	pauses := []time.Duration{50 * time.Millisecond, time.Second, 10 * time.Second}
	contenders := []string{measure.Bide, tunedRiver, defaultRiver}
	workloads := map[[2]string]*workload{}
	var wg sync.WaitGroup
	for _, s := range stores {
		for _, contender := range contenders {
			w := newWorkload(latenessJobCount*len(pauses), pauses...)
			workloads[[2]string{s.name, contender}] = w
			q := s.openQueue(contender, w)
			wg.Go(func() {
				defer q.close()
				q.start()
				for range latenessJobCount { // spread over the contenders' polls
					for range pauses {
						q.submit(w.newJob())
					}
					time.Sleep(47 * time.Millisecond)
				}
				<-w.done
			})
		}
	}
	wg.Wait()
	for _, s := range stores {
		for _, pause := range pauses {
			var results []measure.Result
			for _, contender := range contenders {
				lateness := workloads[[2]string{s.name, contender}].lateness[pause]
				results = append(results, measure.Result{Name: contender, Value: measure.Median(lateness), Allocs: -1})
			}
			t.Case(fmt.Sprintf("%s: median lateness after a pause of %v", s.name, pause), results,
				measure.AtMost(float64(25*time.Millisecond)), measure.Better(2, tunedRiver, defaultRiver))
		}
	}
}
