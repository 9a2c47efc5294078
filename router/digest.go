package router

import (
	"time"
	"unique"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/ledger"
)

// Digester words the post that stands for several messages of one agent.
type Digester interface {
	Quote(message *client.Message) Quote
	Digest(agent string, quotes []Quoted) (markdown string)
}

// Quote is what a digest may show of a message. A storm repeats itself, so the strings are shared.
type Quote struct{ Group, Excerpt unique.Handle[string] }

// Quoted is a [Quote] with the time of its message.
type Quoted struct {
	Quote
	At time.Time
}

// SendDigest posts one text in place of held messages of one lane and thread. Each gets that post's result,
// which has the highest priority among them.
func (r *Router) SendDigest(tickets []*ledger.Ticket) {
	now := r.lock()
	defer r.unlock()
	if items := unhold(tickets); len(items) > 0 {
		leader := items[0]
		leader.work().riders = items[1:]
		for _, rider := range items[1:] {
			rider.ownExtra().leader, leader.level = leader, min(leader.level, rider.level)
		}
		r.wordDigest(leader)
		r.enqueue(now, leader)
	}
}

// wordDigest writes a digest for the messages that it still stands for. The last one left goes out as itself.
func (r *Router) wordDigest(leader *item) {
	j := leader.work()
	if j.riders = liveItems(j.riders); j.quoted == 1+len(j.riders) {
		return
	}
	j.quoted, j.Digest, j.loaded = 1+len(j.riders), "", nil
	if len(j.riders) == 0 {
		return
	}
	quotes := make([]Quoted, 0, j.quoted)
	j.silent = true
	for _, it := range append([]*item{leader}, j.riders...) {
		j.silent = j.silent && it.silent
		quotes = append(quotes, Quoted{it.peekExtra().quote, it.ticket.At()})
	}
	j.Digest, leader.packable = r.options.Digester.Digest(leader.ticket.Agent(), quotes), false
}

// sealDigest keeps a digest true for one flight: a withdrawal now waits for the landing.
func (r *Router) sealDigest(leader *item) {
	j := leader.work()
	if j.Digest == "" || j.underway() {
		return
	}
	r.wordDigest(leader)
	for _, rider := range j.riders {
		rider.committed = true
	}
}
