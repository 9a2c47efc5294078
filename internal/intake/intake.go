// Package intake reads the agents' publishes in order, and decides for each whether it is new, a repeat or
// unusable before it hands it on.
package intake

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/body"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/internal/notice"
	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/router"
)

// maxSubjectToken keeps a result's subject far below the protocol's line limit, past which NATS hangs up.
const maxSubjectToken = 256

// Screen sees every message of an agent. Neither method may wait.
type Screen interface {
	// Message passes a valid message on to the router, or holds or rejects it.
	Message(arrival ledger.Arrival, message *client.Message)
	// Rejected is told of one that has its result already.
	Rejected(arrival ledger.Arrival, message *client.Message)
}

// Calls takes valid calls.
type Calls interface {
	// Admit may not wait.
	Admit(arrival ledger.Arrival, call *client.Call)
	// Settle lets a call that is being withdrawn end.
	Settle(t *ledger.Ticket)
}

// Intake is set up through its fields, all of which are required.
type Intake struct {
	Ledger *ledger.Ledger
	Config func() *config.Config
	Router *router.Router
	Screen Screen
	Calls  Calls
	Notify notice.Func
	Log    *slog.Logger

	admitting sync.Mutex
}

// Run admits publishes until ctx ends. It calls caughtUp once all that was stored at its start is admitted.
func (in *Intake) Run(ctx context.Context, caughtUp func()) error {
	return in.Ledger.Follow(ctx, func(arrival ledger.Arrival) error {
		in.admitting.Lock()
		defer in.admitting.Unlock()
		if !answerable(arrival.Agent()) || !answerable(arrival.Channel()) {
			in.Log.Warn("dropped a publish whose subject cannot carry a result", "seq", arrival.Seq)
			in.Ledger.Commit(ledger.Drop(arrival.Ticket))
			return nil
		}
		switch arrival.Kind() {
		case ledger.Message:
			return in.message(ctx, arrival)
		case ledger.Call:
			return in.call(ctx, arrival)
		default:
			in.cancel(arrival)
			return nil
		}
	}, caughtUp)
}

// Between runs do between two admissions, when every waiting message and call has its [ledger.Holder].
func (in *Intake) Between(do func()) {
	in.admitting.Lock()
	defer in.admitting.Unlock()
	do()
}

func answerable(token string) bool {
	return len(token) <= maxSubjectToken && token != "*" && token != ">" && !strings.ContainsAny(token, " \t\r\n")
}

func (in *Intake) message(ctx context.Context, arrival ledger.Arrival) error {
	t, settings := arrival.Ticket, in.Config()
	message, digest, fault := body.Message(arrival.Entry.Data)
	replayed := ""
	if t.Own() {
		replayed = arrival.Entry.Header.Get(store.ReplayHeader)
	}
	if replayed != "" {
		message.ID = client.ID(replayed)
	}
	if t.Channel() == client.CallChannel {
		message.ID = "" // its result must not pass for a call's
	}
	fresh, conflict, err := in.identify(ctx, arrival, message.Envelope, digest, replayed != "")
	if err != nil || !fresh && conflict == nil {
		return err
	}
	if fault = cmp.Or(conflict, fault); fault == nil {
		fault = cmp.Or(in.permit(arrival, settings), in.Router.Check(t.Channel(), message))
	}
	if fault == nil && !arrival.Judged {
		fault = in.Router.Room(t.Channel(), message)
	}
	if fault != nil {
		return in.refuse(arrival, message, fault)
	}
	if message.Priority == "" {
		message.Priority = settings.PriorityFor(t.Agent())
	}
	// A pack may have been recorded before the mark that says its last message was judged.
	if resumed, err := in.Router.Resume(t, message); resumed || err != nil {
		return err
	}
	switch {
	case replayed != "":
		in.Router.Replay(t, message, int(arrival.Entry.Number(store.PostedHeader)))
	case t.Own():
		in.Router.Add(t, message)
	default:
		in.Screen.Message(arrival, message)
	}
	return nil
}

// refuse rejects a new message. One that was accepted under an earlier config is kept as a dead letter.
func (in *Intake) refuse(arrival ledger.Arrival, message *client.Message, fault *body.Fault) error {
	t := arrival.Ticket
	if !arrival.Judged && !t.Own() {
		in.reject(t, fault)
		in.Screen.Rejected(arrival, message)
		return nil
	}
	if fault.Reason == router.UnknownChannel {
		fault = router.ChannelRemoved(t.Channel())
	}
	return in.Router.Abandon(t, fault)
}

func (in *Intake) reject(t *ledger.Ticket, fault *body.Fault) {
	in.Log.Debug("rejected", "ref", t.Ref(), "reason", fault.Reason)
	verdict := fault.Verdict(client.StatusRejected)
	if t.Kind() == ledger.Call && (fault.Reason == "queue_full" || fault.Reason == "too_many_agents") {
		verdict.RetryAfter = client.Duration(time.Second)
	}
	in.Ledger.Commit(ledger.Finish(t, verdict))
}

func (in *Intake) call(ctx context.Context, arrival ledger.Arrival) error {
	settings := in.Config()
	call, digest, fault := body.Call(arrival.Entry.Data)
	fresh, conflict, err := in.identify(ctx, arrival, call.Envelope, digest, false)
	if err != nil || !fresh && conflict == nil {
		return err
	}
	if fault = cmp.Or(conflict, fault, in.permit(arrival, settings)); fault != nil {
		in.reject(arrival.Ticket, fault)
		return nil
	}
	if call.Priority == "" {
		call.Priority = settings.PriorityFor(arrival.Agent())
	}
	in.Calls.Admit(arrival, call)
	return nil
}

// identify applies idempotency. A publish that is neither fresh nor in conflict is a repeat, and is dealt with.
func (in *Intake) identify(ctx context.Context, arrival ledger.Arrival, envelope client.Envelope, digest uint64, replay bool) (fresh bool, conflict *body.Fault, err error) {
	t := arrival.Ticket
	identity := ledger.Identity{ID: string(envelope.ID), Run: string(envelope.Run), Digest: digest}
	if waiting := in.Ledger.Claim(t, identity); waiting != nil {
		in.Calls.Settle(waiting)
		if !in.Router.Settle(waiting) && !in.Ledger.Finished(waiting) {
			if waiting.Digest() != digest {
				return false, idConflict(envelope.ID), nil
			}
			if in.Ledger.Join(t, waiting) {
				return false, nil, nil
			}
		}
		in.Ledger.Claim(t, identity) // it has just finished, so the id is free
	}
	if envelope.ID == "" || arrival.Judged {
		return true, nil, nil
	}
	earlier, err := in.Ledger.Spent(ctx, t.Ref())
	switch {
	case err != nil || !earlier.Spent:
		return err == nil, nil, err
	case replay && (earlier.Digest != digest || !earlier.Succeeded()): // it is asked for, so only its own delivery stops it
		return true, nil, nil
	case earlier.Digest != digest:
		in.Ledger.Disown(t)
		return false, idConflict(envelope.ID), nil
	default:
		in.Ledger.Commit(ledger.Repeat(t, earlier))
		return false, nil, nil
	}
}

func idConflict(id client.ID) *body.Fault {
	return body.Faultf("id_conflict", "The id %q was used for a different body. Use a new id, or send the same body again.", id)
}

// permit checks who may publish, and how much.
func (in *Intake) permit(arrival ledger.Arrival, settings *config.Config) *body.Fault {
	t := arrival.Ticket
	switch {
	case t.Own():
		return nil
	case !client.ValidName(t.Agent()) || t.Agent() == config.SelfAgent:
		return body.Faultf("invalid_agent", "The agent name %.80q cannot be used. Take 1 to 64 letters, digits, _ or -, other than %q.", t.Agent(), config.SelfAgent)
	case t.Kind() == ledger.Message && settings.Channels[t.Channel()] != nil && !settings.MayUseChannel(t.Agent(), t.Channel()):
		return body.Faultf("channel_not_allowed", "Agent %q may not use channel %q. Add it to the agent's channels in the config.", t.Agent(), t.Channel())
	case t.Kind() == ledger.Message && !settings.MayUseChannel(t.Agent(), t.Channel()): // the router would name every channel
		return body.Faultf(router.UnknownChannel, "There is no channel %.64q. Use one of the agent's channels: %.400s.",
			t.Channel(), strings.Join(settings.Agents[t.Agent()].Channels, ", "))
	case arrival.Judged: // a lowered limit harms nothing that was accepted
		return nil
	}
	usage, limits := in.Ledger.Usage(t), settings.Queue
	maxBytes := in.Ledger.Store().Scale(int64(limits.MaxBytesPerAgent))
	var fault *body.Fault
	switch {
	case usage.First && usage.Agents > limits.MaxAgents && settings.Agents[t.Agent()] == nil:
		return body.Faultf("too_many_agents", "%d agents have work waiting already. Try again later, or raise queue.max_agents.", limits.MaxAgents)
	case usage.AgentBytes > maxBytes:
		fault = body.Faultf("queue_full", "Agent %s has %s waiting. Try again once that has drained, or raise queue.max_bytes_per_agent.", t.Agent(), config.Bytes(maxBytes))
	case t.Kind() == ledger.Message && usage.Waiting >= limits.MaxPerAgent:
		fault = body.Faultf("queue_full", "Agent %s has %d messages waiting for channel %s. More are refused until some are sent or cancelled; "+
			"the limit is queue.max_per_agent.", t.Agent(), limits.MaxPerAgent, t.Channel())
	default:
		return nil
	}
	in.Notify(notice.Notice{Kind: notice.QueueFull, About: t.Agent(), Text: fault.Detail})
	if usage.Waiting == limits.MaxPerAgent && usage.AgentBytes <= maxBytes {
		return nil // this is the last that fits; the stream refuses the next
	}
	return fault
}

// cancel withdraws what its agent stored before it. It has no result of its own.
func (in *Intake) cancel(arrival ledger.Arrival) {
	var targets []*ledger.Ticket
	cancel, fault := body.Cancel(arrival.Entry.Data)
	switch {
	case fault != nil:
		in.Log.Warn("ignored a cancel", "agent", arrival.Agent(), "seq", arrival.Seq, "reason", fault.Reason, "remedy", `send {"id":…} or {"run":…}`)
	case cancel.ID != "":
		targets = in.Ledger.Find(client.Ref{Agent: arrival.Agent(), ID: string(cancel.ID)})
	default:
		targets = in.Ledger.Waiting(ledger.Filter{Agent: arrival.Agent(), Run: string(cancel.Run)})
	}
	Withdraw(targets, client.Result{
		Status: client.StatusCancelled, Reason: "cancelled", Error: fmt.Sprintf("Agent %s cancelled it.", arrival.Agent()),
	})
	in.Ledger.DropAfter(arrival.Ticket, targets)
}

// Withdraw ends waiting messages and calls, given oldest first. Outside an admission, call it through [Intake.Between].
func Withdraw(tickets []*ledger.Ticket, verdict client.Result) {
	// Newest first: withdrawing the head of a line would let the next one start.
	for _, t := range slices.Backward(tickets) {
		if t.Holder != nil {
			t.Holder.Withdraw(verdict)
		}
	}
}
