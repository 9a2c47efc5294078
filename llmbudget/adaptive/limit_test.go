package adaptive

import (
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/config"
)

var settings = config.Concurrency{
	Adaptive: true, Min: 2, Max: 20, Start: 16, Step: 1, Decrease: 0.5, Window: time.Second, StableWindows: 3,
	ForgiveAfter: 10, MaxSlowdown: 1.5,
}

type bench struct {
	Limit
	now time.Time
}

func newBench(settings config.Concurrency) *bench {
	b := &bench{now: time.Unix(1e9, 0)}
	b.Configure(settings)
	return b
}

// round runs so many calls, or as many as fit, for one window.
func (b *bench) round(calls int, end func(Slot)) {
	var slots []Slot
	for len(slots) < calls && b.HasRoom() {
		slots = append(slots, b.Acquire())
	}
	b.now = b.now.Add(settings.Window)
	for _, slot := range slots {
		end(slot)
		b.Release()
	}
}

func (b *bench) succeed(slot Slot) { b.Succeeded(b.now, slot, time.Second) }

func (b *bench) refuse(slot Slot) { b.Refused(b.now, slot) }

func (b *bench) is(t *testing.T, limit int) {
	t.Helper()
	if b.Current() != limit {
		t.Fatalf("the limit is %d, want %d", b.Current(), limit)
	}
}

func TestRisesAfterStableWindowsInWhichItWasReached(t *testing.T) {
	b := newBench(settings)
	for range 20 {
		b.round(10, b.succeed)
	}
	b.is(t, 16)
	b.round(100, b.succeed)
	b.round(100, b.succeed)
	b.is(t, 16)
	b.round(100, b.succeed)
	b.is(t, 17)
	for range 100 {
		b.round(100, b.succeed)
	}
	b.is(t, 20)
}

func TestIsCutOnceForEachEpisodeAndNotByAStrayAnswer(t *testing.T) {
	b := newBench(settings)
	for range 5 {
		b.round(1, b.refuse)
		b.round(10, b.succeed)
	}
	b.is(t, 16)
	for _, want := range []int{8, 4, 2, 2} {
		for range 5 {
			b.round(100, b.refuse)
		}
		b.is(t, want)
		b.round(1, b.succeed)
	}
}

func TestRefusedStepIsOnlyTakenBack(t *testing.T) {
	b := newBench(settings)
	for b.Current() == 16 {
		b.round(100, b.succeed)
	}
	b.round(100, func(slot Slot) {
		if slot.rank <= 16 {
			b.succeed(slot)
		} else if !b.Refused(b.now, slot) {
			t.Error("the step did not explain the refusal")
		}
	})
	b.is(t, 16)
}

func TestDoesNotRiseWhileAnswersAreInvalidOrWaitsGrow(t *testing.T) {
	b := newBench(settings)
	for range 20 {
		b.round(100, b.succeed)
		b.Unsettle(b.now)
	}
	b.is(t, 16)
	for i := range 20 {
		b.round(100, func(slot Slot) { b.Succeeded(b.now, slot, time.Duration(i+2)*time.Second) })
	}
	b.is(t, 16)
}

func TestFixedLimitRunsAtMax(t *testing.T) {
	fixed := settings
	fixed.Adaptive = false
	b := newBench(fixed)
	b.round(100, b.refuse)
	b.is(t, 20)
	b.Configure(settings)
	b.is(t, 16)
}

func TestTolerancesAreSettings(t *testing.T) {
	tolerant := settings
	tolerant.ForgiveAfter, tolerant.MaxSlowdown = 1, 100
	b := newBench(tolerant)
	for range 5 {
		b.round(1, b.refuse)
		b.round(1, b.succeed)
	}
	b.is(t, 16)
	for i := range 4 {
		b.round(100, func(slot Slot) { b.Succeeded(b.now, slot, time.Duration(i+2)*time.Second) })
	}
	b.is(t, 17)
}
