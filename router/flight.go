package router

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/body"
	"github.com/dispatcher/dispatcher/internal/ledger"
)

const (
	// MaxParts bounds the posts that one message may take.
	MaxParts = 100
	// requestTimeout is long because Telegram sits out short flood waits before it answers. A shorter one would
	// turn those into unknown outcomes.
	requestTimeout = 30 * time.Second
	// uploadRate, in bytes a second, extends the timeout for a file.
	uploadRate = 100 << 10
)

// flight is one turn of a lane: at most one request that posts. Until it lands, it alone changes its job.
type flight struct {
	router  *Router
	lane    *lane
	item    *item
	job     *job
	channel *channel
	// message is the item's, if that was in memory.
	message *client.Message
	// neighbours may join the item in a pack.
	neighbours []neighbour
	// shown is what an earlier revision left in the chat.
	shown    shown
	edit     bool
	cautious bool
	// company counts the account's other flights at its launch.
	company int

	address string
	post    channels.Post
	// packed counts the neighbours that are in the post.
	packed int
	// started is set if the request was made.
	started, ended time.Time
	// boarded is set if it was recorded as about to be made.
	boarded bool
	changes []ledger.Change
	// next was launched by its landing, and takes over its goroutine, whose stack has grown already.
	next *flight
}

// Ways for a flight to end that are not a platform's answer.
const (
	// aborted flights sent nothing and change nothing.
	aborted channels.Kind = "aborted"
	// refused messages turned out to be impossible.
	refused channels.Kind = "refused"
	// unchanged revisions are in the chat already.
	unchanged channels.Kind = "unchanged"
	// stillDown says that the platform has not recovered from an unknown outcome.
	stillDown channels.Kind = "still_down"
)

func (r *Router) launch(now time.Time, l *lane, it *item) {
	f := &flight{
		router: r, lane: l, item: it, job: it.work(), channel: r.channels[it.ticket.Channel()], message: it.message,
		edit: it.edit, cautious: l.account.doubtful && l.failures < maxCautiousFailures, company: l.account.flying,
	}
	it.committed, l.flying = true, true
	r.sealDigest(it)
	l.account.flying++
	r.flying[it.ticket.Channel()]++
	l.hold(1, f.edit)
	if f.channel != nil {
		f.neighbours = l.neighbours(now, it, f.channel)
		f.shown = r.posts.find(it)
	}
	if r.landing != nil && r.landing.next == nil {
		r.landing.next = f
		return
	}
	r.workers.Go(func() {
		for f != nil {
			outcome := f.fly()
			now := r.lock()
			r.landing = f
			f.land(now, outcome)
			f, r.landing = f.next, nil
			r.unlock()
		}
	})
}

func (f *flight) fly() channels.Outcome {
	err := f.prepare()
	if fault, impossible := errors.AsType[*body.Fault](err); impossible {
		return channels.Outcome{Kind: refused, Code: fault.Reason, Detail: fault.Detail}
	}
	switch {
	case err != nil:
		return channels.Outcome{Kind: aborted}
	case f.job.inDoubt():
		return f.lookUp()
	case f.job.Part >= len(f.job.parts) || f.shown.has(&f.post, f.job):
		return channels.Outcome{Kind: unchanged}
	}
	if f.cautious {
		if outcome, down := f.probe(); down {
			return outcome
		}
	}
	r := f.router
	if receipt := f.board(); receipt == nil || receipt.Stored(r.ctx) != nil {
		return channels.Outcome{Kind: aborted}
	}
	timeout := requestTimeout
	if f.post.Part.File > 0 {
		timeout += time.Duration(f.item.ticket.Size()/uploadRate) * time.Second
	}
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	// Storing may have taken long: NATS may have been away.
	if !f.cleared() || !r.options.MayStart() {
		return channels.Outcome{Kind: aborted}
	}
	f.started = time.Now()
	outcome := f.channel.adapter.Send(ctx, f.post)
	f.ended = time.Now()
	return outcome
}

// prepare works out the next request.
func (f *flight) prepare() error {
	t, j := f.item.ticket, f.job
	if f.channel == nil {
		return ChannelRemoved(t.Channel())
	}
	if j.loaded == nil {
		message, err := f.load(t, f.message)
		if err != nil {
			return err
		}
		if j.Digest != "" {
			message = &client.Message{Text: j.Digest, To: message.To, Thread: message.Thread, Silent: j.silent}
		}
		j.loaded, j.parts = message, f.channel.adapter.Render(message)
	}
	if len(j.parts) > MaxParts {
		return body.Faultf("too_large", "The text would take %d posts and the limit is %d. Shorten it, or attach it as a file.", len(j.parts), MaxParts)
	}
	f.shown.pad(j)
	address, fault := f.channel.address(j.loaded.To)
	if fault != nil {
		return fault
	}
	f.router.mu.Lock()
	f.address = f.lane.account.currentAddress(address)
	f.router.mu.Unlock()
	f.post = channels.Post{
		Message: j.loaded, To: f.address, Thread: string(j.loaded.Thread), Ref: t.Ref(),
		Key: strconv.FormatUint(t.Seq, 36) + "-" + strconv.FormatInt(t.At().UnixNano(), 36) + "-" + strconv.Itoa(j.Requests),
	}
	switch {
	case len(j.Repaired) > 0:
		f.post.Part = j.Repaired[0]
	case j.Part < len(j.parts):
		f.post.Part = j.parts[j.Part]
	}
	f.shown.aim(&f.post, j)
	if err := f.link(); err != nil {
		return err
	}
	return f.pack()
}

func (f *flight) load(t *ledger.Ticket, cached *client.Message) (*client.Message, error) {
	if cached != nil {
		return cached, nil
	}
	data, err := f.router.ledger.Body(f.router.ctx, t)
	if errors.Is(err, ledger.ErrBodyGone) {
		return nil, body.Faultf("body_missing", "The message cannot be read: %v. Send it again.", err)
	}
	if err != nil {
		return nil, err
	}
	message, _, fault := body.Message(data)
	if fault != nil {
		return nil, fault
	}
	return message, nil
}

// link points a reply at its parent. One whose parent never arrived in this chat is sent all the same.
func (f *flight) link() error {
	if f.job.loaded.ReplyTo == "" {
		return nil
	}
	ref := f.post.Ref
	ref.ID = string(f.job.loaded.ReplyTo)
	earlier, found, err := f.router.ledger.Result(f.router.ctx, ref)
	if err != nil {
		return err
	}
	var parent client.Result
	posted := found && json.Unmarshal(earlier.Body, &parent) == nil && len(parent.MessageIDs) > 0
	f.router.mu.Lock()
	defer f.router.mu.Unlock()
	if posted && f.lane.account.sameChat(parent.To, f.address) {
		f.post.ReplyTo, f.post.Thread = parent.MessageIDs[0], cmp.Or(f.post.Thread, parent.Thread)
	}
	return nil
}

// board records that the request is about to be made, unless something now speaks against it.
func (f *flight) board() *ledger.Receipt {
	r, j := f.router, f.job
	now := r.lock()
	defer r.unlock()
	if !f.joinPack() {
		return nil
	}
	j.riders = liveItems(j.riders)
	for _, rider := range j.riders {
		rider.committed = true
	}
	if !f.clear(now) {
		return nil
	}
	j.Sending, j.Process, j.To = now, r.options.Process, f.address
	f.boarded = true
	j.Orphan = j.Orphan || j.loaded.ReplyTo != "" && f.post.ReplyTo == ""
	return r.ledger.Commit(r.note(f.item))
}

func (f *flight) cleared() bool {
	now := f.router.lock()
	defer f.router.unlock()
	return f.clear(now)
}

func (f *flight) clear(now time.Time) bool {
	t, a := f.item.ticket, f.lane.account
	for _, rider := range f.job.riders {
		if rider.rare().verdict != nil {
			return false
		}
	}
	return f.item.rare().verdict == nil && f.router.paused(now, t.Channel(), t.Agent()) == nil && !now.Before(a.parkedUntil)
}

func (r *Router) note(it *item) ledger.Change {
	j := it.work()
	j.Riders = nil
	if it.rare().key == "" { // revisions find each other again by their key
		for _, rider := range j.riders {
			j.Riders = append(j.Riders, rider.ticket.Seq)
		}
	}
	return ledger.Note(it.ticket, &j.progress)
}
