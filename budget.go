package bide

import (
	"cmp"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A Budget stops retries while many calls fail, so that a struggling server
// does not get several times its usual load. First attempts are never stopped.
// Share one Budget among all calls to a server, through [Policy.Budget].
//
// It is the token bucket of gRPC's proposal A6. The bucket starts full. Each
// failure that could be retried takes a token, each success puts a fraction of
// one back, and retries are allowed while the bucket is more than half full.
// A token also returns each minute, so that an old outage does not keep a quiet
// client from retrying.
//
// The zero Budget holds 10 tokens, and a success puts back 0.1, so retries stop
// once more than about one attempt in eleven fails. A Budget is
// safe for concurrent use, and must not be copied.
type Budget struct {
	// In thousandths of a token, which is A6's precision.
	size, refund int64
	spent        atomic.Int64 // written under mu; a success reads it without

	mu         sync.Mutex
	refillTime time.Time // up to when spent has been refilled
}

const (
	token         = 1000
	defaultSize   = 10 * token
	defaultRefund = token / 10

	// Calls that fail at least this often keep the bucket from refilling, so the
	// refill adds no load during an outage.
	tokenRefillInterval = time.Minute
)

// NewBudget returns a Budget that holds from 1 to 1000 tokens, and to which a
// success gives back ratio tokens. Ratio is at least 0.001, and its decimals
// past the third are ignored.
func NewBudget(tokens int, ratio float64) (*Budget, error) {
	if tokens < 1 || tokens > 1000 {
		return nil, fmt.Errorf("bad budget: %d tokens: expected from 1 to 1000", tokens)
	}
	if math.IsNaN(ratio) || ratio < 1.0/token {
		return nil, fmt.Errorf("bad budget: ratio %v: expected at least 0.001", ratio)
	}
	// The epsilon keeps 1.001, which is 1.000999… as a float, from losing its last digit.
	refund := min(ratio, float64(tokens))*token + 1e-6
	return &Budget{size: int64(tokens) * token, refund: int64(refund)}, nil
}

// Succeeded records a success. The loops of bide and [Policy.ReportOutcome] call
// it themselves. It does nothing to a nil Budget.
func (b *Budget) Succeeded() {
	if b != nil && b.spent.Load() > 0 { // a full bucket needs no lock
		b.spendTokens(-cmp.Or(b.refund, defaultRefund))
	}
}

// GetTokens returns the number of tokens in the bucket.
func (b *Budget) GetTokens() float64 { return float64(b.getSize()-b.spendTokens(0)) / token }

func (b *Budget) recordFailure() {
	if b != nil {
		b.spendTokens(token)
	}
}

// allowsRetry follows recordFailure, which has refilled the bucket.
func (b *Budget) allowsRetry() bool { return b == nil || 2*b.spent.Load() < b.getSize() }

func (b *Budget) getSize() int64 { return cmp.Or(b.size, defaultSize) }

// spendTokens refills the bucket, takes amount from it, and returns the total
// spent. Only whole tokens are refilled, so that a burst follows A6 exactly.
func (b *Budget) spendTokens(amount int64) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, spent := time.Now(), b.spent.Load()
	if intervals := now.Sub(b.refillTime) / tokenRefillInterval; intervals > 0 {
		spent = max(spent-int64(intervals)*token, 0)
		b.refillTime = b.refillTime.Add(intervals * tokenRefillInterval)
	}
	if spent == 0 {
		b.refillTime = now
	}
	spent = min(max(spent+amount, 0), b.getSize())
	b.spent.Store(spent)
	return spent
}
