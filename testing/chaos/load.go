package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

const (
	agents = 6
	// chats is the count of destinations on each platform. Each agent uses two, and shares them with others.
	chats = 6
	// HTTP requests wait out a fault, so many are made at once.
	callers, senders = 48, 16
	// behind is how many items may wait for one publisher.
	behind = 8192
	// A key is kept for a week, which no soak outlasts, so keyNames of them take turns of keyTurn items.
	keyNames, keyTurn = 25, 2000
)

// mix gives each kind its share, in hundredths.
var mix = []share[kind]{
	{plainMessage, 53}, {loneMessage, 2}, {splitMessage, 1}, {keyedMessage, 2}, {groupedMessage, 4},
	{storedCall, 9}, {keyedHTTPCall, 2}, {bareHTTPCall, 3}, {webhookEvent, 24},
}

type share[T any] struct {
	value  T
	weight int
}

func draw[T any](random *rand.Rand, shares []share[T]) T {
	total := 0
	for _, s := range shares {
		total += s.weight
	}
	at, i := random.IntN(total), 0
	for ; at >= shares[i].weight; i++ {
		at -= shares[i].weight
	}
	return shares[i].value
}

func agentName(index int) string { return fmt.Sprint("agent", index) }

func newItem(random *rand.Rand, number int) *item {
	agent := random.IntN(agents)
	it := &item{Number: number, Kind: draw(random, mix), Agent: agentName(agent)}
	switch chat := (agent + random.IntN(2)) % chats; {
	case it.Kind == groupedMessage:
		it.Lane = lane{slack, groupChat}
	case !it.Kind.isMessage():
	case random.IntN(2) == 0:
		it.Lane = lane{slack, fmt.Sprint("C", chat)}
	default:
		it.Lane = lane{telegram, fmt.Sprint(100 + chat)}
	}
	switch it.Kind {
	case plainMessage, storedCall:
		it.Priority = draw(random, []share[client.Priority]{{client.PriorityNormal, 96}, {client.PriorityHigh, 2}, {client.PriorityLow, 2}})
		it.Cancelled = random.IntN(40) == 0
		it.Repeated = !it.Cancelled && random.IntN(200) == 0
	case loneMessage, splitMessage:
		it.Priority = client.PriorityNormal
	case keyedMessage:
		it.Key = fmt.Sprint("k", number/keyTurn%keyNames)
	case webhookEvent:
		it.Repeated = random.IntN(4) == 0
	}
	return it
}

// load makes items at a steady rate. Those that a fault holds up follow in a burst.
type load struct {
	doors *doors
	seed  uint64
	// rate is in items a second.
	rate float64
	// enough ends the load, once there are as many items as it says.
	enough atomic.Int64
	items  []*item
}

func (l *load) endAfter(items int) { l.enough.Store(int64(max(items, 1))) }

// run returns once every item is acknowledged, or ctx has ended.
func (l *load) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	pool := func(size int, send func(context.Context, *item)) chan<- *item {
		queue := make(chan *item, behind)
		for range size {
			workers.Go(func() {
				for it := range queue {
					send(ctx, it)
				}
			})
		}
		return queue
	}
	queues := map[string]chan<- *item{"calls": pool(callers, l.doors.call), "events": pool(senders, l.doors.deliver)}
	for agent := range agents {
		queues[agentName(agent)] = pool(1, l.doors.publish)
	}
	random, began := rand.New(rand.NewPCG(l.seed, 1)), time.Now()
	for n := 0; ctx.Err() == nil && (l.enough.Load() == 0 || int64(n) < l.enough.Load()); n++ {
		sleep(ctx, time.Until(began.Add(time.Duration(float64(n)/l.rate*float64(time.Second)))))
		it := newItem(random, n)
		l.items = append(l.items, it)
		switch it.Kind {
		case keyedHTTPCall, bareHTTPCall:
			queues["calls"] <- it
		case webhookEvent:
			queues["events"] <- it
		default:
			queues[it.Agent] <- it
		}
	}
	for _, queue := range queues {
		close(queue)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// until polls, and reports whether done came true before ctx ended.
func until(ctx context.Context, every time.Duration, done func() bool) bool {
	for ; ctx.Err() == nil; sleep(ctx, every) {
		if done() {
			return true
		}
	}
	return false
}
