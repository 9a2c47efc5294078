package router

import (
	"math"
	"time"
)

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
