package router

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/dispatcher/dispatcher/channels"
)

const (
	firstBackoff, maxBackoff = 250 * time.Millisecond, 30 * time.Second
	firstProbe, maxProbe     = 30 * time.Second, 10 * time.Minute
)

// backoff doubles with each failure up to limit, less up to a quarter, so that lanes do not return in step.
func backoff(failures int, first, limit time.Duration) time.Duration {
	wait := min(first<<min(failures-1, 16), limit)
	return wait - rand.N(wait/4)
}

// fault is a broken credential or destination. It keeps its messages and is tried again rarely.
type fault struct {
	code, detail string
	since, next  time.Time
	probes       int
}

func (f *fault) present() bool { return f.probes > 0 }

// note reports whether the fault is new.
func (f *fault) note(now time.Time, outcome channels.Outcome) (fresh bool) {
	if fresh = !f.present(); fresh {
		f.since = now
	}
	f.code, f.detail = outcome.Code, outcome.Detail
	if !now.Before(f.next) { // requests that were in flight together fail as one
		f.probes++
		f.next = now.Add(backoff(f.probes, firstProbe, maxProbe))
	}
	return fresh
}

func (f *fault) retryNow() bool {
	f.next = time.Time{}
	return f.present()
}

// brake slows a whole credential when several of its lanes are told to wait: neither Slack nor Telegram says
// which limit a 429 is about. It eases off by itself.
type brake struct {
	// strikes are the lanes that met a 429 since struckAt.
	strikes  map[*lane]bool
	struckAt time.Time
	// gap was the time between requests at cutAt. Below floor it no longer applies.
	gap, floor time.Duration
	cutAt      time.Time
	lastStart  time.Time
}

const (
	brakeLanes  = 3
	brakeWithin = 10 * time.Second
	// firstGap and maxGap keep a few chats' own limits from crippling the rest.
	firstGap, maxGap = 200 * time.Millisecond, 2 * time.Second
	// brakeHalfLife is how long it takes for the gap to halve.
	brakeHalfLife = 5 * time.Second
)

// strike counts a 429. accepted is how many requests the platform took in the last second.
func (b *brake) strike(now, started time.Time, l *lane, accepted int64) {
	if started.Before(b.cutAt) {
		return // one episode, one cut
	}
	if now.Sub(b.struckAt) > brakeWithin || b.strikes == nil {
		b.strikes, b.struckAt = map[*lane]bool{}, now
	}
	if b.strikes[l] = true; len(b.strikes) < brakeLanes {
		return
	}
	if gap := b.gapAt(now); gap > 0 {
		b.gap = min(2*gap, maxGap)
	} else {
		b.gap = min(2*time.Second/time.Duration(max(accepted, 1)), firstGap)
		b.floor = b.gap / 4
	}
	b.cutAt, b.strikes = now, nil
}

func (b *brake) gapAt(now time.Time) time.Duration {
	if b.gap == 0 {
		return 0
	}
	gap := time.Duration(float64(b.gap) * math.Exp2(-float64(now.Sub(b.cutAt))/float64(brakeHalfLife)))
	if gap < b.floor {
		b.gap, gap = 0, 0
	}
	return gap
}

func (b *brake) roomAt(now time.Time) time.Time { return b.lastStart.Add(b.gapAt(now)) }
