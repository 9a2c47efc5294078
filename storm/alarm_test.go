package storm

import (
	"context"
	"testing"
	"time"
	"unsafe"

	"github.com/dispatcher/dispatcher/storm/fold"
)

// skewed puts a time's monotonic reading ahead, as when its thread is preempted between reading the two clocks.
func skewed(at time.Time, by time.Duration) time.Time {
	(*[2]int64)(unsafe.Pointer(&at))[1] += int64(by)
	return at
}

func TestAGroupEndsAlthoughTheTwoClocksDisagree(t *testing.T) {
	engine := fold.New[string, members]()
	engine.Add(skewed(time.Now(), time.Minute), "a", fold.Timing{Quiet: time.Millisecond, MaxWait: time.Hour}, fold.Item{Group: "g"})
	ctx, done := context.WithCancel(t.Context())
	_ = newAlarm().run(ctx, func(now time.Time) (time.Time, bool) {
		if _, _, due := engine.Take(now); due {
			if _, _, again := engine.Take(now); again {
				t.Error("the group is due again and again at one instant")
			}
			done()
		}
		return engine.Next()
	})
}
