package storm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
)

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
