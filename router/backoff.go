package router

import (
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
