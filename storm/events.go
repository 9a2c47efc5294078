package storm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/storm/fold"
	"github.com/dispatcher/dispatcher/storm/guard"
	"github.com/dispatcher/dispatcher/storm/hooks"
)

const (
	cursorKey    = "storm/cursor"
	sourcePrefix = "storm/source/"
	digestPrefix = "storm/digest/"
	// saveEventsEvery bounds how many events a successor reads again.
	saveEventsEvery = 5000
	// maxApart bounds the events that are remembered as having gone out alone.
	maxApart = 64
	// allGroups is the group of a digest of many.
	allGroups = "*"
)

// events folds the webhooks' events. The ledger holds the folds as they were at a cursor in the events stream.
// Both are committed with each digest, so a successor that reads on from there counts every event once.
type events struct {
	*Storm
	alarm    alarm
	complain rate.Sometimes

	mu      sync.Mutex
	engine  *fold.Engine[string, eventBatch]
	cursor  cursor
	unsaved int
	changed map[string]bool
	counts  map[string]WebhookCounts
	// hooks has the latest settings of each webhook with a storm, so that one that is removed can still post.
	hooks map[string]*config.Webhook
}

type cursor struct {
	Seq uint64 `json:"seq"`
	// Apart has the latest events that went out alone, by webhook.
	Apart map[string][]uint64 `json:"apart,omitempty"`
}

// membership is stored for a digest whose id alone does not tell its events.
type membership struct {
	Spans []span   `json:"spans"`
	Apart []uint64 `json:"apart,omitempty"`
}

func restoreEvents(s *Storm) (*events, error) {
	e := &events{
		Storm: s, alarm: newAlarm(), complain: rate.Sometimes{First: 3, Interval: time.Minute},
		engine: fold.New[string, eventBatch](), changed: map[string]bool{}, counts: map[string]WebhookCounts{},
		hooks: map[string]*config.Webhook{},
	}
	var err error
	if e.cursor, _, err = ledger.Get[cursor](s.ledger, cursorKey); err != nil {
		return nil, err
	}
	if e.cursor.Apart == nil {
		e.cursor.Apart = map[string][]uint64{}
	}
	sources, err := ledger.Restore[*fold.Source[string, eventBatch]](s.ledger, sourcePrefix)
	for webhook, source := range sources {
		e.engine.Restore(time.Now(), webhook, source)
	}
	return e, err
}

func (e *events) follow(ctx context.Context) error {
	stored := e.ledger.Store()
	last, err := e.lastEntry(ctx)
	if err != nil {
		return err
	}
	e.mu.Lock()
	if last < e.cursor.Seq {
		e.log.Warn("the events stream is behind what was read of it, so it was made anew; reading it from its start")
		e.cursor.Seq = 0
	}
	from := e.cursor.Seq + 1
	e.mu.Unlock()
	return stored.Events.Follow(ctx, store.Range{From: from}, func(entry store.Entry) error {
		settings, name := e.config.Load(), store.EventWebhook(entry)
		hook := settings.Webhooks[name]
		if hook == nil {
			e.skip(entry, name)
			return nil
		}
		raw, err := stored.ReadEvent(ctx, entry)
		if err == nil {
			e.add(settings, hook, entry, raw.Body, hooks.Read(hook, raw))
		}
		return err
	}, nil)
}

func (e *events) lastEntry(ctx context.Context) (seq uint64, err error) {
	stored := e.ledger.Store()
	err = stored.Retry(ctx, "finding the end of the events", func(ctx context.Context) error {
		stream, err := stored.JetStream.Stream(ctx, stored.Prefix.Stream("EVENTS"))
		if err == nil {
			seq = stream.CachedInfo().State.LastSeq
		}
		return err
	})
	return seq, err
}

func (e *events) skip(entry store.Entry, webhook string) {
	if webhook != "" {
		e.complain.Do(func() {
			e.log.Warn("skipped an event for a webhook that is not in the config", "webhook", webhook, "seq", entry.Seq)
		})
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cursor.Seq = entry.Seq
	e.saveNowAndThen()
}

func (e *events) add(settings *config.Config, hook *config.Webhook, entry store.Entry, body []byte, event hooks.Event) {
	e.noteNewStart(hook, event)
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.alarm.watch(e.engine)()
	defer e.saveNowAndThen()
	e.cursor.Seq, e.changed[hook.Name] = entry.Seq, true
	e.count(hook.Name, WebhookCounts{Events: 1})
	if len(event.Items) == 0 {
		e.count(hook.Name, WebhookCounts{Ignored: 1})
		return
	}
	e.hooks[hook.Name] = hook
	item := fold.Item{Group: event.Group}
	for _, part := range event.Items {
		if part.Urgent {
			item.Urgent = cmp.Or(item.Urgent, event.Group+"\n"+part.Kind)
		}
	}
	if batch := e.engine.Add(time.Now(), hook.Name, timingOf(hook), item); batch != nil {
		batch.add(settings, hook, entry, body, event)
		e.count(hook.Name, WebhookCounts{Folded: 1})
		return
	}
	var alone eventBatch
	alone.add(settings, hook, entry, body, event)
	apart := e.cursor.Apart[hook.Name]
	e.cursor.Apart[hook.Name] = append(apart[max(0, len(apart)-maxApart+1):], entry.Seq)
	e.flush(hook, alone)
}

// timingOf a webhook that is gone from the config is no wait.
func timingOf(hook *config.Webhook) fold.Timing {
	if hook == nil {
		return fold.Timing{}
	}
	return fold.Timing{Quiet: hook.Quiet, MaxWait: hook.MaxWait}
}

func (e *events) retime() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.engine.Retime(func(webhook string) fold.Timing {
		hook := e.config.Load().Webhooks[webhook]
		e.hooks[webhook] = cmp.Or(hook, e.hooks[webhook])
		return timingOf(hook)
	})
	e.alarm.ring()
}

// noteNewStart tells the guard when a person acts on what agents are working on.
func (e *events) noteNewStart(hook *config.Webhook, event hooks.Event) {
	if len(hook.Actors) == 0 || event.Actor == "" || event.Robot || agentBehind(hook, event.Actor) != "" {
		return
	}
	e.halts.judge(func(g *guard.Guard) (none guard.Verdict) {
		for _, agent := range hook.Actors {
			g.NewStart(agent, hook.Name, event.Subject)
		}
		return none
	})
}

func (e *events) saveNowAndThen() {
	if e.unsaved++; e.unsaved > saveEventsEvery {
		e.ledger.Commit(e.state()...)
	}
}

// state is the changes that bring the ledger up to the cursor.
func (e *events) state() []ledger.Change {
	changes := []ledger.Change{ledger.Put(cursorKey, e.cursor)}
	for webhook := range e.changed {
		if source := e.engine.Source(webhook); source != nil {
			changes = append(changes, ledger.Put(sourcePrefix+webhook, source))
		} else {
			changes = append(changes, ledger.Delete(sourcePrefix+webhook))
		}
	}
	clear(e.changed)
	e.unsaved = 0
	return changes
}

func (e *events) flushDue(now time.Time) (time.Time, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for webhook, due, found := e.engine.Take(now); found; webhook, due, found = e.engine.Take(now) {
		e.changed[webhook] = true
		if e.engine.Source(webhook) == nil {
			defer delete(e.cursor.Apart, webhook)
			defer delete(e.hooks, webhook)
		}
		hook := cmp.Or(e.config.Load().Webhooks[webhook], e.hooks[webhook])
		if hook != nil && due.Waiting > 0 {
			due.Batch.Span.All = due.All
			e.flush(hook, due.Batch)
			continue
		}
		if due.Waiting > 0 {
			e.log.Warn("a webhook was removed from the config while the dispatcher was stopped, so its last digest is not posted", "webhook", webhook, "events", due.Waiting)
		}
		e.ledger.Commit(e.state()...)
	}
	return e.engine.Next()
}

// flush commits a digest, its trigger and the state without its events, all at once.
func (e *events) flush(hook *config.Webhook, batch eventBatch) {
	members := membership{Spans: batch.spans()}
	first, last := ^uint64(0), uint64(0)
	for _, s := range members.Spans {
		first, last = min(first, s.First), max(last, s.Last)
	}
	for _, seq := range e.cursor.Apart[hook.Name] {
		if first < seq && seq < last {
			members.Apart = append(members.Apart, seq)
		}
	}
	ref := digestRefOf(hook, first, last)
	group := allGroups
	if len(batch.Tally.Groups) == 1 {
		group = batch.Tally.Groups[0].Name
	}
	changes := e.state()
	if batch.Span.All || len(members.Apart) > 0 {
		changes = append(changes, ledger.PutUntil(digestPrefix+ref.ID, members, time.Now().Add(e.config.Load().Retention.Events)))
	}
	if hook.Channel != "" {
		changes = append(changes, ledger.Enqueue(ref.Agent, ref.Channel, e.post(hook, ref, group, batch)))
	}
	e.count(hook.Name, WebhookCounts{Digests: 1})
	e.log.Debug("digest", "ref", ref, "events", batch.Tally.Count)
	if hook.Agent == "" {
		e.ledger.Commit(changes...)
		return
	}
	trigger := client.Trigger{Ref: ref.String(), Webhook: hook.Name, Group: group, Count: batch.Tally.Count}
	for _, body := range batch.Bodies {
		trigger.Events = append(trigger.Events, json.RawMessage(body))
	}
	e.halts.wake(hook, batch, trigger, changes)
}

// digestRefOf cuts a long webhook name short, so that agents can use the whole ref as an id. last makes it unique.
func digestRefOf(hook *config.Webhook, first, last uint64) client.Ref {
	ref := client.Ref{Agent: config.SelfAgent, Channel: cmp.Or(hook.Channel, hook.Name), ID: fmt.Sprintf("-%d-%d", first, last)}
	ref.ID = hook.Name[:min(len(hook.Name), client.MaxIDLength-len(ref.String()))] + ref.ID
	return ref
}

func (e *events) post(hook *config.Webhook, ref client.Ref, group string, batch eventBatch) client.Message {
	message := client.Message{Envelope: client.Envelope{ID: client.ID(ref.ID)}, Text: batch.Tally.Events(hook.Name)}
	if len(batch.Tally.Urgent) > 0 {
		message.Priority = client.PriorityHigh
	}
	for _, who := range hook.Mentions {
		message.Mentions = append(message.Mentions, client.ID(who))
	}
	if hook.Template == "" {
		return message
	}
	if text, err := batch.Tally.Template(hook.Template, hook.Name, group, batch.Bodies[0]); err != nil {
		e.complain.Do(func() {
			e.log.Warn("a webhook's template failed, so its digest has the default form", "webhook", hook.Name, "error", err)
		})
	} else {
		message.Text = text
	}
	return message
}

func (e *events) count(webhook string, more WebhookCounts) {
	c := e.counts[webhook]
	e.counts[webhook] = WebhookCounts{c.Events + more.Events, c.Ignored + more.Ignored, c.Folded + more.Folded, c.Digests + more.Digests}
}
