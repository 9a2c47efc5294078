package storm

import (
	"cmp"
	"slices"
	"sync"
	"time"
	"unique"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/storm/digest"
	"github.com/dispatcher/dispatcher/storm/fold"
)

const (
	maxGroupName = 120
	// maxExcerpt is how much of a message a digest shows.
	maxExcerpt = 200
)

// groups folds the messages that carry a group. It stores nothing: they wait in the intake, and are folded again
// after a restart.
type groups struct {
	*Storm
	alarm alarm

	mu              sync.Mutex
	engine          *fold.Engine[sender, members]
	folded, digests int64
}

// sender is all whose messages can share one post.
type sender struct{ agent, channel, to, thread string }

type member struct {
	ticket         *ledger.Ticket
	group, excerpt unique.Handle[string]
}

type members []member

func (m members) Join(other members) members {
	all := append(m, other...) //nolint:gocritic // the engine gives up both
	slices.SortFunc(all, func(a, b member) int { return cmp.Compare(a.ticket.Seq, b.ticket.Seq) })
	return all
}

func newGroups(s *Storm) *groups {
	return &groups{Storm: s, alarm: newAlarm(), engine: fold.New[sender, members]()}
}

// fold reports false for a message that goes out at once.
func (g *groups) fold(arrival ledger.Arrival, message *client.Message) bool {
	t := arrival.Ticket
	from := sender{t.Agent(), t.Channel(), string(message.To), string(message.Thread)}
	group := digest.Key(string(message.Group), maxGroupName)
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.alarm.watch(g.engine)()
	batch := g.engine.Add(time.Now(), from, g.timing(from), fold.Item{Group: group, Waits: arrival.Judged})
	if batch == nil {
		return false
	}
	*batch = append(*batch, member{t, unique.Make(group), unique.Make(digest.Line(message.Text, maxExcerpt))})
	g.folded++
	g.router.Hold(t, message)
	return true
}

func (g *groups) timing(from sender) fold.Timing {
	limits := g.config.Load().LoopsFor(from.agent)
	return fold.Timing{Quiet: limits.GroupQuiet, MaxWait: limits.GroupMaxWait}
}

func (g *groups) retime() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.engine.Retime(g.timing)
	g.alarm.ring()
}

func (g *groups) flushDue(now time.Time) (time.Time, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for from, due, found := g.engine.Take(now); found; from, due, found = g.engine.Take(now) {
		g.flush(from, due.Batch)
	}
	return g.engine.Next()
}

func (g *groups) flush(from sender, batch members) {
	var (
		tally   digest.Tally
		tickets []*ledger.Ticket
		latest  string
	)
	for _, m := range batch {
		if !g.ledger.Finished(m.ticket) {
			tickets, latest = append(tickets, m.ticket), m.excerpt.Value()
			tally.Add(m.ticket.At(), m.group.Value(), digest.Item{Kind: latest})
		}
	}
	if len(tickets) == 1 {
		g.router.Release(tickets...)
	} else if len(tickets) > 1 {
		g.digests++
		g.router.SendDigest(tickets, tally.Messages(from.agent, latest))
	}
}
