package router

import (
	"slices"
	"time"
)

// transit learns how much of a request's duration is certainly not the platform's counting.
//
// A platform counts a request at some moment between our sending it and its answer. Counting from the answer is
// always safe, but on a 200 ms link it would waste a sixth of a limit of one a second. Yet the next request cannot
// be counted sooner than the fastest round trip after this answer, so that much may be taken back.
type transit struct {
	recent [32]time.Duration
	count  int
}

const (
	transitSamples = 8
	// transitMargin allows for a trip that is faster than any seen lately.
	transitMargin = 50 * time.Millisecond
	// crowd is the number of requests at once from which they may be waiting for each other.
	crowd = 32
)

// observe passes over a trip in a crowd: it is slow for a reason that may be gone a second later.
func (t *transit) observe(trip time.Duration, company int) {
	if company < crowd {
		t.recent[t.count%len(t.recent)] = trip
		t.count++
	}
}

// arrival is when to count a request that was answered at ended.
func (t *transit) arrival(ended time.Time) time.Time {
	if t.count < transitSamples {
		return ended
	}
	trips := t.recent[:min(t.count, len(t.recent))]
	fastest := slices.Min(trips)
	// Where trips vary widely, the fastest one so far says little about the next.
	margin := max(transitMargin, fastest/8, min(slices.Max(trips)-fastest, fastest))
	return ended.Add(-max(fastest-margin, 0))
}
