package faults

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bide/bide/bench/measure"
)

const (
	callIndexHeader      = "X-Call-Index"
	idempotencyKeyHeader = "Idempotency-Key"
)

// A scenario is a workload and a faulty server.
type scenario struct {
	name string

	callCount       int
	callerCount     int           // each caller starts its next call when one ends; or else:
	arrivalInterval time.Duration // calls start at this interval, whatever becomes of them
	deadline        time.Duration // of each call's context
	attemptTimeout  time.Duration // of tuned clients

	method            string
	hasIdempotencyKey bool
	responseBody      []byte

	allowsHedging bool
	usesSockets   bool
	startServer   func(*trial) (base http.RoundTripper, stop func())

	// isUnavoidableFailure reports whether no client can safely complete a call.
	// It is nil if all can be completed.
	isUnavoidableFailure func(callIndex int) bool
}

// A trial is one run of a scenario with one client and a server of its own.
type trial struct {
	scenario
	isTuned   bool
	startedAt time.Time

	requestCount atomic.Int64 // and refused dials
	calls        []callRecord
}

type callRecord struct {
	deliveryCount, writeCount atomic.Int32
	duration                  time.Duration
	isCompleted               bool
}

// A result holds the figures of one trial.
type result struct {
	Scenario, Library, Settings string

	CallCount, FailedCount, UnavoidableCount int
	DuplicateCount, RequestCount             int
	MeanDuration, P99Duration                time.Duration
}

// A delivery is a request that has reached the server.
type delivery struct {
	callIndex int
	index     int // among the deliveries of that call
}

// drawUniform returns a number in [0, 1) that depends only on d, so that every
// client meets the same faults.
func (d delivery) drawUniform() float64 {
	var seed [32]byte
	copy(seed[:], strconv.Itoa(d.callIndex)+"/"+strconv.Itoa(d.index))
	return rand.New(rand.NewChaCha8(seed)).Float64()
}

func (t *trial) recordDelivery(header http.Header) delivery {
	t.requestCount.Add(1)
	callIndex := measure.Must(strconv.Atoi(header.Get(callIndexHeader)))
	return delivery{callIndex, int(t.calls[callIndex].deliveryCount.Add(1)) - 1}
}

// applyWrite records the effect of a POST. An idempotency key makes it happen once.
func (t *trial) applyWrite(d delivery) {
	if writeCount := &t.calls[d.callIndex].writeCount; t.hasIdempotencyKey {
		writeCount.Store(1)
	} else if t.method == http.MethodPost {
		writeCount.Add(1)
	}
}

func (t *trial) runCall(send client, callIndex int) {
	ctx, cancel := context.WithTimeout(context.Background(), t.deadline)
	defer cancel()
	req := measure.Must(http.NewRequestWithContext(ctx, t.method, "http://server.test/", nil))
	if t.method == http.MethodPost {
		req = measure.Must(http.NewRequestWithContext(ctx, t.method, "http://server.test/", strings.NewReader("amount=1")))
	}
	req.Header.Set(callIndexHeader, strconv.Itoa(callIndex))
	if t.hasIdempotencyKey {
		req.Header.Set(idempotencyKeyHeader, strconv.Itoa(callIndex))
	}
	start := time.Now()
	body, err := send(req)
	call := &t.calls[callIndex]
	call.duration, call.isCompleted = time.Since(start), err == nil && bytes.Equal(body, t.responseBody)
}

func runTrial(s scenario, l library, config settings) result {
	t := &trial{scenario: s, isTuned: !config.isDefault(), startedAt: time.Now(), calls: make([]callRecord, s.callCount)}
	base, stopServer := s.startServer(t)
	send := l.newClient(base, config)
	var callers sync.WaitGroup
	if s.callerCount > 0 {
		var startedCount atomic.Int64
		for range s.callerCount {
			callers.Go(func() {
				for number := startedCount.Add(1); number <= int64(s.callCount); number = startedCount.Add(1) {
					t.runCall(send, int(number-1))
				}
			})
		}
	} else {
		for callIndex := range s.callCount {
			time.Sleep(time.Until(t.startedAt.Add(time.Duration(callIndex) * s.arrivalInterval)))
			callers.Go(func() { t.runCall(send, callIndex) })
		}
	}
	callers.Wait()
	stopServer()

	r := result{Scenario: s.name, Library: l.name, Settings: config.String(), CallCount: s.callCount, RequestCount: int(t.requestCount.Load())}
	var durations []time.Duration
	for callIndex := range t.calls {
		call := &t.calls[callIndex]
		duplicateCount := max(int(call.writeCount.Load())-1, 0)
		r.DuplicateCount += duplicateCount
		if !call.isCompleted || duplicateCount > 0 {
			r.FailedCount++
			if s.isUnavoidableFailure != nil && s.isUnavoidableFailure(callIndex) {
				r.UnavoidableCount++
			}
		}
		durations = append(durations, call.duration)
		r.MeanDuration += call.duration / time.Duration(s.callCount)
	}
	slices.Sort(durations)
	r.P99Duration = durations[(len(durations)-1)*99/100]
	return r
}

// runScenarios runs every scenario with every client. runInBubble runs a
// function in virtual time.
func runScenarios(scenarios []scenario, runInBubble func(func())) []result {
	var slots []*result
	var socketTrials sync.WaitGroup
	for _, s := range scenarios {
		for _, l := range libraries {
			for _, config := range l.listSettings(s.attemptTimeout) {
				if config.feature == withHedge && !s.allowsHedging {
					continue
				}
				slot := new(result)
				slots = append(slots, slot)
				if s.usesSockets { // these mostly sleep, so a scenario's trials run side by side
					socketTrials.Go(func() { *slot = runTrial(s, l, config) })
				} else {
					runInBubble(func() { *slot = runTrial(s, l, config) })
				}
			}
		}
		socketTrials.Wait()
	}
	results := make([]result, len(slots))
	for index, slot := range slots {
		results[index] = *slot
	}
	return results
}
