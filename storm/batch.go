package storm

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/storm/digest"
	"github.com/dispatcher/dispatcher/storm/hooks"
)

const (
	// A trigger carries at most maxBodies events in maxBodyBytes, which any NATS server takes.
	maxBodies    = 20
	plainBodies  = 5
	maxBodyBytes = 256 << 10
	maxTouches   = 64
)

// eventBatch is the events of one digest, in bounded memory.
type eventBatch struct {
	Tally digest.Tally `json:"tally"`
	// Span is where the events lie in the stream. Joined are the spans of the groups that were folded into this one.
	Span   span   `json:"span"`
	Joined []span `json:"joined,omitempty"`
	// Bodies is the sample for the trigger.
	Bodies [][]byte `json:"bodies,omitempty"`
	// Touches are what agents did themselves. Others is set if any event is not by the agent that is woken.
	Touches []touch `json:"touches,omitempty"`
	Others  bool    `json:"others,omitempty"`
}

// span stands for a webhook's events from First to Last that are of Group, or of any if All is set.
type span struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	Group string `json:"group,omitempty"`
	All   bool   `json:"all,omitempty"`
}

type touch struct {
	Agent   string `json:"agent"`
	Subject string `json:"subject"`
	Deed    string `json:"deed,omitempty"`
}

func (b *eventBatch) add(settings *config.Config, hook *config.Webhook, entry store.Entry, body []byte, event hooks.Event) {
	if b.Span.First == 0 {
		b.Span = span{First: entry.Seq, Group: event.Group}
	}
	b.Span.Last = entry.Seq
	b.Tally.Truncated += event.Truncated
	if shown := b.Tally.Add(entry.Time, event.Group, event.Items...); len(b.Bodies) < plainBodies || shown && len(b.Bodies) < maxBodies {
		b.keep(sampleOf(entry, body, event, b.room()))
	}
	agent := agentBehind(hook, event.Actor)
	b.Others = b.Others || agent == "" || agent != hook.Agent
	if agent != "" && isWoken(settings, agent) {
		b.touch(touch{agent, event.Subject, event.Deed})
	}
}

// spans leaves out a Span with no event, as when the one that joined the groups was urgent and went out alone.
func (b *eventBatch) spans() []span {
	if b.Span.First == 0 {
		return b.Joined
	}
	return slices.Concat(b.Joined, []span{b.Span})
}

func (b *eventBatch) room() int {
	room := maxBodyBytes
	for _, body := range b.Bodies {
		room -= len(body)
	}
	return room
}

func (b *eventBatch) keep(body []byte) {
	if len(b.Bodies) < maxBodies && len(body) <= b.room() {
		b.Bodies = append(b.Bodies, body)
	}
}

// touch keeps one for each agent and subject: a digest is one wake-up.
func (b *eventBatch) touch(t touch) {
	if i := slices.IndexFunc(b.Touches, func(known touch) bool { return known.Agent == t.Agent && known.Subject == t.Subject }); i >= 0 {
		if b.Touches[i].Deed != "" {
			b.Touches[i] = t
		}
	} else if len(b.Touches) < maxTouches {
		b.Touches = append(b.Touches, t)
	}
}

func (b eventBatch) Join(other eventBatch) eventBatch {
	if other.Tally.Count == 0 {
		return b
	}
	b.Tally.Merge(other.Tally)
	b.Joined = append(b.Joined, other.Span)
	b.keep(other.Bodies[0])
	for _, t := range other.Touches {
		b.touch(t)
	}
	b.Others = b.Others || other.Others
	return b
}

// sampleOf gives the event as JSON. One that does not fit in room is replaced by where to find it.
func sampleOf(entry store.Entry, body []byte, event hooks.Event, room int) []byte {
	if len(body) <= room {
		if sample := asJSON(body); len(sample) <= room {
			return sample
		}
	}
	stub, _ := json.Marshal(struct {
		Omitted bool   `json:"omitted"`
		Seq     uint64 `json:"seq"`
		Bytes   int    `json:"bytes"`
		digest.Item
	}{true, entry.Seq, len(body), event.Items[0]})
	return stub
}

// asJSON gives a body that can stand inside other JSON. One that cannot, as NATS may bring, becomes a string.
func asJSON(body []byte) []byte {
	body = bytes.ToValidUTF8(bytes.TrimPrefix(body, []byte("\uFEFF")), []byte("\uFFFD"))
	// Decoders limit nesting, and whatever carries it adds some.
	if !json.Valid(body) || !json.Valid(slices.Concat([]byte("[[[[["), body, []byte("]]]]]"))) {
		body, _ = json.Marshal(string(body))
	}
	return body
}

// agentBehind reads `actors`. GitHub's logins are the same in any letter case.
func agentBehind(hook *config.Webhook, login string) string {
	for known, agent := range hook.Actors {
		if strings.EqualFold(known, login) {
			return agent
		}
	}
	return ""
}

func isWoken(settings *config.Config, agent string) bool {
	for _, hook := range settings.Webhooks {
		if hook.Agent == agent {
			return true
		}
	}
	return false
}
