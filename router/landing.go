package router

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/notice"
)

const (
	// maxRepairs bounds how often one message is reshaped or redirected.
	maxRepairs = 4 * MaxParts
	// minPark keeps a wait of 0 from becoming a tight loop.
	minPark = 50 * time.Millisecond
	// leaseRetry is the pause after a flight that was not allowed to start.
	leaseRetry = 20 * time.Millisecond
)

// land acts on how a flight ended, and records all of that in one commit.
func (f *flight) land(now time.Time, outcome channels.Outcome) {
	r, l, j := f.router, f.lane, f.job
	l.hold(-1, f.edit)
	l.flying = false
	l.account.flying--
	name := f.item.ticket.Channel()
	if r.flying[name]--; r.flying[name] == 0 {
		delete(r.flying, name)
		r.landed.Broadcast()
	}
	switch {
	case !f.started.IsZero():
		f.landRequest(now, outcome)
	case outcome.Kind == aborted:
		if f.boarded {
			j.endDoubt()
		}
		if !r.options.MayStart() || r.ctx.Err() != nil {
			l.notBefore = now.Add(leaseRetry)
		}
	case j.inDoubt():
		f.landLookUp(now, outcome)
	case outcome.Kind == refused:
		status := client.StatusRejected
		if len(j.Attempts) > 0 || outcome.Code != "too_large" {
			status = client.StatusFailed // it was accepted once, so it is kept as a dead letter
		}
		f.end(client.Result{Status: status, Reason: outcome.Code, Error: outcome.Detail})
	case outcome.Kind == unchanged:
		f.advance(now, channels.Outcome{Thread: f.shown.Thread})
	case outcome.Kind == stillDown:
		l.backOff(now, outcome.Detail)
	}
	waiting := f.standBy(outcome)
	if len(f.changes) > 0 {
		r.ledger.Commit(f.changes...)
	}
	for _, it := range waiting {
		if verdict := it.peekExtra().verdict; verdict != nil && !it.committed {
			r.withdraw(now, it, *verdict)
		}
	}
	if r.ctx.Err() == nil {
		f.item.home().line(now)
		l.account.dispatch(now)
	}
}

// standBy leaves an unfinished item ready for its next turn, and returns it with its riders.
func (f *flight) standBy(outcome channels.Outcome) []*item {
	it, j := f.item, f.job
	if it.done {
		return nil
	}
	items := append([]*item{it}, j.riders...)
	if !j.inDoubt() {
		for _, it := range items {
			it.committed = false
		}
		if j.isPack(it) {
			j.riders = nil // the next turn packs anew
		}
	}
	if l := it.home(); j.underway() && (l.current == nil || j.inDoubt()) {
		l.current = it
	} else if l.current == it && !j.underway() {
		l.current = nil
	}
	if outcome.Kind != channels.Sent && outcome.Kind != unchanged {
		j.loaded, j.parts = nil, nil // the wait may be long
	}
	if f.boarded || len(j.Attempts) > 0 {
		f.changes = append(f.changes, f.router.note(it))
	}
	return items
}

func (f *flight) landRequest(now time.Time, outcome channels.Outcome) {
	l, a, j := f.lane, f.lane.account, f.job
	f.record(f.started, string(outcome.Kind), outcome.Detail)
	f.router.options.Log.Debug("request", "ref", f.post.Ref, "outcome", outcome.Kind, "code", outcome.Code)
	f.router.counts[f.channel.Name] = f.router.counts[f.channel.Name].with(outcome.Kind, f.packed)
	f.charge(now, outcome)
	if outcome.Kind == channels.Unknown {
		f.doubt(now, outcome)
		return
	}
	j.endDoubt()
	if outcome.Kind == channels.Wait || outcome.RetryAfter > 0 {
		f.park(now, outcome)
	}
	switch outcome.Kind {
	case channels.Sent:
		l.failures, l.fault, a.fault = 0, fault{}, fault{}
		a.doubtful, l.limited = false, false
		f.advance(now, outcome)
	case channels.Wait:
		if !l.limited { // a chat that is refused again and again says nothing about the others
			a.brake.strike(now, f.started, l, a.accepted.Used(now))
		}
		l.limited = true
	case channels.BadDestination:
		a.fault = fault{}
		f.breakDown(now, &l.fault, notice.BadDestination, outcome)
	case channels.BadCredential:
		f.breakDown(now, &a.fault, notice.BadCredential, outcome)
	case channels.BadMessage, channels.Repair, channels.Moved, channels.PostGone:
		l.failures, a.fault = 0, fault{}
		f.repair(now, outcome)
	default:
		if f.post.Edit != "" { // it may have been applied
			f.setPost(now, shownPost{ID: f.post.Edit})
		}
		l.backOff(now, outcome.Detail)
	}
}

func (f *flight) record(at time.Time, outcome, detail string) {
	f.job.record(client.Attempt{Where: f.item.ticket.Channel(), At: at, Outcome: outcome, Detail: detail})
}

// charge counts the request against the limits, now and for a successor.
func (f *flight) charge(now time.Time, outcome channels.Outcome) {
	l, a := f.lane, f.lane.account
	if outcome.Kind == channels.Unreachable {
		return
	}
	arrival := f.ended
	if outcome.Kind == channels.Sent {
		a.accepted.Add(now, 1)
		a.lastSent = now
		if f.post.Part.File == 0 {
			a.transit.observe(f.ended.Sub(f.started), max(f.company, a.flying))
			arrival = a.transit.arrival(f.ended)
		}
	}
	l.count(arrival, f.edit)
	if f.edit {
		l.edited(now)
	}
	f.changes = f.router.appendStamp(f.changes, l, arrival, f.edit)
}

// park obeys the wait that a platform asked for.
func (f *flight) park(now time.Time, outcome channels.Outcome) {
	l, a := f.lane, f.lane.account
	until := now.Add(max(outcome.RetryAfter, minPark))
	if outcome.AccountWide {
		a.parkedUntil = latest(a.parkedUntil, until)
		f.changes = append(f.changes, storePark(parking{Account: a.id, Wide: true, Until: a.parkedUntil}))
		return
	}
	l.notBefore = until
	f.changes = append(f.changes, storePark(parking{Account: a.id, To: l.to, Until: until}))
}

func (l *lane) backOff(now time.Time, why string) {
	if l.failures++; l.failures == 3 {
		l.account.router.options.Log.Warn("a destination is failing; its messages wait", "channels", l.channels, "to", l.to, "error", why)
	}
	l.notBefore, l.limited, l.lastError = latest(l.notBefore, now.Add(backoff(l.failures, firstBackoff, maxBackoff))), false, why
}

func (f *flight) breakDown(now time.Time, broken *fault, kind notice.Kind, outcome channels.Outcome) {
	if !broken.note(now, outcome) {
		return
	}
	name := f.channel.Name
	f.router.options.Log.Error("a channel cannot send; its messages wait", "channel", name, "to", f.lane.to, "reason", outcome.Code, "error", outcome.Detail)
	f.router.options.Notify(notice.Notice{Kind: kind, About: name, Text: fmt.Sprintf(
		"Channel %s cannot send: %s Its messages wait. Once that is mended, run: dispatcher resume %s", name, outcome.Detail, name)})
}

// repair follows an answer that this request will never do as it is.
func (f *flight) repair(now time.Time, outcome channels.Outcome) {
	j := f.job
	j.Repairs++
	switch {
	case j.Repairs > maxRepairs:
		f.end(client.Result{Status: client.StatusFailed, Reason: "out_of_attempts", Error: outcome.Detail})
	case outcome.Kind == channels.Moved:
		f.move(now, outcome.Chat, true)
	case j.isPack(f.item): // one of them is at fault, or all together are
		for _, it := range append(j.riders, f.item) {
			it.packable = false
		}
	case outcome.Kind == channels.PostGone && f.post.Edit != "":
		f.forgetPost(now)
	case outcome.Kind == channels.Repair && len(outcome.Parts) > 0:
		j.Repaired = slices.Concat(outcome.Parts, j.Repaired[min(1, len(j.Repaired)):])
	default:
		f.end(client.Result{Status: client.StatusFailed, Reason: cmp.Or(outcome.Code, "refused"), Error: outcome.Detail})
	}
}

// advance follows a part that is in the chat.
func (f *flight) advance(now time.Time, outcome channels.Outcome) {
	j := f.job
	j.endDoubt()
	f.rememberPost(now, outcome)
	if id := cmp.Or(outcome.MessageID, f.post.Edit); id != "" {
		j.IDs = append(j.IDs, id)
	}
	j.To, j.Thread = f.address, cmp.Or(j.Thread, outcome.Thread)
	if len(j.Repaired) > 0 {
		j.Repaired = j.Repaired[1:]
	}
	if len(j.Repaired) == 0 {
		j.Part++
	}
	j.Requests++
	j.Orphan = j.Orphan || f.post.Part.Unlinked || outcome.Code == "thread_not_found"
	if j.Part >= len(j.parts) || j.isPack(f.item) {
		f.end(client.Result{Status: client.StatusDelivered, Reason: j.deliveredReason(f.item)})
	}
	if outcome.Chat != "" && f.post.Edit == "" && outcome.Chat != f.address {
		f.move(now, outcome.Chat, false)
	}
}

// deliveredReason is the reason of a delivered message, if there is anything to say.
func (j *job) deliveredReason(it *item) string {
	switch {
	case j.Resends > 0:
		return "resent"
	case j.Digest != "":
		return "in_digest"
	case j.isPack(it):
		return "packed"
	case j.Orphan:
		return "parent_not_found"
	default:
		return ""
	}
}

// end gives the flight's item, and those that ride with it, their final result.
func (f *flight) end(verdict client.Result) {
	r, it, j := f.router, f.item, f.job
	l, revision := it.home(), it.peekExtra().key != ""
	if !verdict.Status.Succeeded() {
		r.options.Log.Warn("a message was not delivered", "ref", it.ticket.Ref(), "status", verdict.Status, "reason", verdict.Reason)
	}
	// Where the fault is this message's own, those that ride with it still get their turn.
	if verdict.Status == client.StatusRejected || revision && verdict.Status == client.StatusFailed {
		for _, rider := range j.riders {
			rider.committed = false
		}
		r.promoteRider(it)
	}
	if it.node.Queued() { // an heir may have its place
		l.queue.Take(time.Now(), &it.node, int64(max(j.Requests, 1)))
	}
	for _, ended := range append([]*item{it}, liveItems(j.riders)...) {
		if ended != it && revision && verdict.Status.Succeeded() {
			verdict.Reason = superseded.Reason
		}
		r.remove(ended)
		ended.extra, f.changes = nil, append(f.changes, j.finish(ended.ticket, verdict))
	}
}
