package router

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/window"
)

var epoch = time.Unix(1_800_000_000, 0)

// Over links of every kind, a platform that counts on arrival never sees two requests within its second.
func TestPacingIsSafeAndUsesTheLimit(t *testing.T) {
	for _, link := range []struct{ least, jitter time.Duration }{
		{0, time.Millisecond}, {0, 50 * time.Millisecond}, {100 * time.Millisecond, 10 * time.Millisecond}, {10 * time.Millisecond, 30 * time.Millisecond},
	} {
		const requests = 20_000
		random := rand.New(rand.NewPCG(1, 2))
		oneWay := func() time.Duration { return link.least + time.Duration(random.Int64N(int64(link.jitter))) }
		var p pace
		var trips transit
		p.set(epoch, []window.Rate{{Count: 1, Per: time.Second}})
		now, lastArrival := epoch, time.Time{}
		for range requests {
			start, _ := p.roomAt(now)
			arrival := start.Add(oneWay())
			if arrival.Sub(lastArrival) < time.Second {
				t.Fatalf("%+v: arrivals %v apart", link, arrival.Sub(lastArrival))
			}
			now, lastArrival = arrival.Add(oneWay()), arrival
			trips.observe(now.Sub(start), 0)
			p.add(trips.arrival(now))
		}
		if use := requests / now.Sub(epoch).Seconds(); use < 0.94 {
			t.Errorf("%+v: %.1f%% of the limit used", link, 100*use)
		}
	}
}

func TestTripsInACrowdEarnNoTimeBack(t *testing.T) {
	for company, want := range map[int]time.Duration{crowd - 1: 350 * time.Millisecond, crowd: 0} {
		var trips transit
		for range 100 {
			trips.observe(400*time.Millisecond, company)
		}
		if got := epoch.Sub(trips.arrival(epoch)); got != want {
			t.Errorf("beside %d others, %v was taken back, want %v", company, got, want)
		}
	}
}

func TestWaitFollowsTheTightestRate(t *testing.T) {
	var p pace
	p.set(epoch, []window.Rate{{Count: 20, Per: time.Minute}, {Count: 1, Per: time.Second}, {Count: 5, Per: time.Second}})
	for n, want := range map[int]time.Duration{1: 0, 6: 5 * time.Second, 20: 19 * time.Second, 21: time.Minute, 41: 2 * time.Minute} {
		if got, _ := p.wait(epoch, n); got != want {
			t.Errorf("request %d waits %v, want %v", n, got, want)
		}
	}
}

func TestTheBrakeCutsOncePerEpisodeAndRecovers(t *testing.T) {
	var b brake
	strike := func(at, started time.Time, lanes int) {
		for range lanes {
			b.strike(at, started, &lane{}, 100)
		}
	}
	if strike(epoch, epoch, brakeLanes-1); b.gapAt(epoch) != 0 {
		t.Error("a few chats' own limits slowed the credential")
	}
	cut := epoch.Add(time.Second)
	if strike(cut, epoch, 50); b.gapAt(cut) != 20*time.Millisecond {
		t.Errorf("100 a second were cut to a gap of %v", b.gapAt(cut))
	}
	if strike(cut, cut, brakeLanes); b.gapAt(cut) != 40*time.Millisecond {
		t.Errorf("further 429s gave a gap of %v", b.gapAt(cut))
	}
	if gap := b.gapAt(cut.Add(30 * time.Second)); gap != 0 {
		t.Errorf("after 30 quiet seconds the gap is %v", gap)
	}
}
