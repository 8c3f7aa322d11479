package bide

import (
	"sync"
	"sync/atomic"
	"time"
)

// A trafficMeter counts the events of the last second or two. An idle Throttle
// uses one on every attempt, so it reads the clock and takes its lock for only
// one event in trafficSampleInterval.
type trafficMeter struct {
	eventCount atomic.Int64

	mu           sync.Mutex
	older, newer trafficSample
}

// A trafficSample says how many events preceded a time.
type trafficSample struct {
	eventCount int64
	takenAt    time.Time
}

const (
	trafficSampleInterval = 16
	trafficSamplePeriod   = time.Second
)

func (m *trafficMeter) recordEvent() {
	if m.eventCount.Add(1)%trafficSampleInterval != 1 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := time.Now(); now.Sub(m.newer.takenAt) >= trafficSamplePeriod {
		m.older, m.newer = m.newer, trafficSample{m.eventCount.Load() - 1, now}
	}
}

// takeRecentEvents returns the number of events during the window that ends at
// now, and resets m.
func (m *trafficMeter) takeRecentEvents(now time.Time) (eventCount int64, window time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	start := m.newer
	if now.Sub(m.older.takenAt) < 3*trafficSamplePeriod {
		start = m.older
	}
	if !start.takenAt.IsZero() {
		window = now.Sub(start.takenAt)
	}
	m.older, m.newer = trafficSample{}, trafficSample{}
	return m.eventCount.Swap(0) - start.eventCount, window
}
