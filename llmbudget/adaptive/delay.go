package adaptive

import "time"

const (
	// grownOver is the growth of a wait that a busy machine explains.
	grownOver = 25 * time.Millisecond
	// usualAfter is how long it takes for a longer wait to become the usual one.
	usualAfter = 2 * time.Minute
	// recentCalls is about how many calls the recent wait is averaged over.
	recentCalls = 8
)

// delay compares how long the provider keeps calls waiting with how long it used to. A local server that
// queues without bound shows overload in no other way.
type delay struct {
	recent, usual time.Duration
	count         int
	at            time.Time
}

func (d *delay) add(now time.Time, waited time.Duration) {
	d.count = min(d.count+1, recentCalls)
	d.recent += (waited - d.recent) / time.Duration(d.count)
	if d.at.IsZero() || d.recent < d.usual {
		d.usual = d.recent
	} else {
		d.usual += time.Duration(float64(d.recent-d.usual) * min(1, float64(now.Sub(d.at))/float64(usualAfter)))
	}
	d.at = now
}

func (d *delay) grownBy(factor float64) bool {
	return d.recent > time.Duration(float64(d.usual)*factor)+grownOver
}
