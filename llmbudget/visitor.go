package llmbudget

import (
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/llmbudget/schedule"
)

// visitor is a standby, as the holder knows it. The service's lock guards it.
type visitor struct {
	service *Service
	name    string
	calls   map[uint64]*visit
	// uptime is from its latest memo.
	uptime time.Duration
	lapse  *time.Timer
}

// visit is one attempt of a standby.
type visit struct {
	visitor  *visitor
	id       uint64
	call     schedule.Call
	provider string
}

// hear takes a standby's memo.
func (s *Service) hear(message *nats.Msg) {
	var m memo
	if json.Unmarshal(message.Data, &m) != nil || s.alive.Err() != nil {
		return
	}
	switch {
	case m.Ended != nil:
		s.ended(m.Ended.Call, m.Ended.Tokens)
	case m.Remember != nil:
		s.remember(*m.Remember)
		m.Locate = m.Remember.ID
		fallthrough
	case m.Locate != "":
		o, _ := s.locate(s.alive, m.Locate)
		data, _ := json.Marshal(o)
		_ = message.Respond(data) // the standby asks again
	case m.Ask != nil:
		s.hearAsk(&m)
	default:
		s.update(func(now time.Time) { s.visitorOf(&m).hear(now, &m) })
	}
}

func (s *Service) hearAsk(m *memo) {
	known := false
	s.update(func(time.Time) { known = s.visitorOf(m).calls[m.ID] != nil })
	if known {
		return
	}
	refusal := s.screen(m.Ask)
	s.update(func(now time.Time) {
		v := s.visitorOf(m)
		if refusal != nil {
			v.post(reply{ID: m.ID, Decision: schedule.Decision{Verdict: refusal}, Refused: true})
			return
		}
		m.Ask.shift(now.Sub(m.Clock))
		c := &visit{visitor: v, id: m.ID}
		v.calls[c.id] = c
		s.submit(now, m.Ask, &c.call, c)
	})
}

// shift moves a petition's times from the standby's clock to ours.
func (p *petition) shift(by time.Duration) {
	p.Since, p.Deadline = p.Since.Add(by), p.Deadline.Add(by)
	for i := range p.Tried {
		if tried := &p.Tried[i]; !tried.NotBefore.IsZero() {
			tried.NotBefore = tried.NotBefore.Add(by)
		}
	}
}

func (s *Service) visitorOf(m *memo) *visitor {
	v := s.standbys[m.From]
	if v == nil {
		v = &visitor{service: s, name: m.From, calls: map[uint64]*visit{}}
		v.lapse = time.AfterFunc(lapseAfter, func() { s.update(v.leave) })
		s.standbys[m.From] = v
	}
	v.uptime = m.Uptime
	v.lapse.Reset(lapseAfter)
	return v
}

func (v *visitor) hear(now time.Time, m *memo) {
	switch c, scheduler := v.calls[m.ID], v.service.scheduler; {
	case m.Heartbeat != nil:
		v.reconcile(now, m.Heartbeat)
	case c == nil: // an earlier holder granted it, and recorded its reservation
	case m.Wrote:
		scheduler.Wrote(now, &c.call)
	case m.Began != nil:
		scheduler.Began(now, &c.call, m.Began)
	case m.End != nil:
		c.end(now, m.End)
	}
}

func (v *visitor) reconcile(now time.Time, beat *heartbeat) {
	listed := make(map[uint64]bool, len(beat.Waiting)+len(beat.Running))
	var unknown []uint64
	for _, id := range beat.Waiting {
		if listed[id] = true; v.calls[id] == nil {
			unknown = append(unknown, id)
		} else {
			v.calls[id].announce()
		}
	}
	for _, id := range beat.Running {
		listed[id] = true
	}
	v.drop(now, listed)
	if len(unknown) > 0 {
		v.post(reply{Unknown: unknown})
	}
}

// leave frees what a silent standby held.
func (v *visitor) leave(now time.Time) {
	if v.service.standbys[v.name] == v {
		delete(v.service.standbys, v.name)
	}
	v.drop(now, nil)
}

// drop takes the waiting calls first, so that they are not granted the slots of the others.
func (v *visitor) drop(now time.Time, keep map[uint64]bool) {
	for _, granted := range []bool{false, true} {
		for id, c := range v.calls {
			if !keep[id] && (granted || c.provider == "") {
				c.end(now, &schedule.Report{Outcome: schedule.Lapsed})
			}
		}
	}
}

func (v *visitor) post(r reply) {
	r.Uptime = v.uptime
	data, _ := json.Marshal(r)
	store := v.service.ledger.Store()
	_ = store.Conn.Publish(store.Private(standbySubject+v.name), data) // the next heartbeat makes good a loss
}

// Decided implements [schedule.Waiter].
func (c *visit) Decided(decision schedule.Decision) {
	if c.provider = decision.Provider; decision.Verdict == nil {
		c.announce()
		return
	}
	delete(c.visitor.calls, c.id)
	c.visitor.post(reply{ID: c.id, Decision: decision})
}

func (c *visit) announce() {
	if s := c.visitor.service; c.provider != "" && s.alive.Err() == nil && s.options.MayStart() {
		c.visitor.post(reply{ID: c.id, Decision: schedule.Decision{Provider: c.provider}})
	}
}

func (c *visit) end(now time.Time, report *schedule.Report) {
	delete(c.visitor.calls, c.id)
	if scheduler := c.visitor.service.scheduler; !scheduler.Withdraw(now, &c.call) {
		scheduler.End(now, &c.call, report)
	}
}
