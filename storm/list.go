package storm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/storm/digest"
	"github.com/dispatcher/dispatcher/storm/hooks"
)

const (
	defaultPage = 100
	maxPage     = 1000
	// A page ends early after maxPageBytes of bodies, or maxScanned entries of the stream.
	maxPageBytes = 512 << 10
	maxScanned   = 20_000
)

// EventQuery selects stored events. Empty fields match all.
type EventQuery struct {
	Webhook string `json:"webhook,omitempty"`
	Group   string `json:"group,omitempty"`
	// Ref is that of a digest or trigger.
	Ref string `json:"ref,omitempty"`
	// After is the Next of the page before.
	After uint64 `json:"after,omitempty"`
	Limit int    `json:"limit,omitempty"`
	// Bodies asks for the events as they came.
	Bodies bool `json:"bodies,omitempty"`
}

// EventPage is part of a listing, oldest first. It may be short, or empty, and still have a Next.
type EventPage struct {
	Events []Event `json:"events"`
	// Next is 0 on the last page.
	Next uint64 `json:"next,omitempty"`
}

// Event is a stored event, as today's config reads it. Its texts are the sender's.
type Event struct {
	Seq     uint64    `json:"seq"`
	At      time.Time `json:"at"`
	Webhook string    `json:"webhook"`
	Group   string    `json:"group"`
	// Item is the first of Items; an Alertmanager event has one for each alert.
	digest.Item
	Items int             `json:"items"`
	Body  json.RawMessage `json:"body,omitempty"`
}

var digestRef = regexp.MustCompile(`^(?:dispatcher/[\w-]+/)?([\w-]+-(\d{1,19})-(\d{1,19}))$`)

// Events lists stored events, other than ignored ones.
func (s *Storm) Events(ctx context.Context, query EventQuery) (EventPage, error) {
	l := listing{Storm: s, query: query, page: EventPage{Events: []Event{}}, last: ^uint64(0)}
	l.query.Limit = min(cmp.Or(max(query.Limit, 0), defaultPage), maxPage)
	if query.Ref != "" {
		if err := l.narrow(ctx); err != nil {
			return l.page, err
		}
	}
	err := s.ledger.Store().Events.Scan(ctx, store.Range{From: l.query.After + 1}, func(entry store.Entry) error { return l.visit(ctx, entry) })
	return l.page, err
}

type listing struct {
	*Storm
	query   EventQuery
	page    EventPage
	last    uint64
	members membership

	scanned, bytes int
}

// narrow reads a digest's id, which names its first and last event.
func (l *listing) narrow(ctx context.Context) error {
	parts := digestRef.FindStringSubmatch(l.query.Ref)
	if parts == nil {
		return fmt.Errorf("%.200q is not the ref of a digest or trigger, such as dispatcher/ops/gh-12-2011", l.query.Ref)
	}
	first, _ := strconv.ParseUint(parts[2], 10, 64)
	l.last, _ = strconv.ParseUint(parts[3], 10, 64)
	l.query.After = max(l.query.After, max(first, 1)-1)
	entry, found, err := l.ledger.Store().Events.At(ctx, l.last)
	if err != nil {
		return err
	}
	var last Event
	if found {
		if last, found, err = l.read(ctx, entry); err != nil {
			return err
		}
	}
	if !found {
		return fmt.Errorf("the events of %s are not kept: they are past retention.events, or the config now ignores them or lacks their webhook", parts[1])
	}
	l.query.Webhook = last.Webhook
	if l.members, found, err = ledger.Get[membership](l.ledger, digestPrefix+parts[1]); !found {
		l.members.Spans = []span{{First: first, Last: l.last, Group: last.Group}}
	}
	return err
}

func (l *listing) visit(ctx context.Context, entry store.Entry) error {
	if entry.Seq > l.last {
		return store.ErrStop
	}
	if l.scanned++; len(l.page.Events) >= l.query.Limit || l.bytes > maxPageBytes || l.scanned > maxScanned {
		l.page.Next = entry.Seq - 1
		return store.ErrStop
	}
	event, known, err := l.read(ctx, entry)
	if known && (l.query.Group == "" || l.query.Group == event.Group) && (l.query.Ref == "" || l.members.has(event)) {
		l.page.Events = append(l.page.Events, event)
		l.bytes += len(event.Body) + len(event.Title) + len(event.URL) + 2*maxGroupName
	}
	return err
}

func (l *listing) read(ctx context.Context, entry store.Entry) (event Event, known bool, err error) {
	hook := l.config.Load().Webhooks[store.EventWebhook(entry)]
	if hook == nil || l.query.Webhook != "" && l.query.Webhook != hook.Name {
		return event, false, nil
	}
	raw, err := l.ledger.Store().ReadEvent(ctx, entry)
	read := hooks.Read(hook, raw)
	if err != nil || len(read.Items) == 0 {
		return event, false, err
	}
	event = Event{Seq: entry.Seq, At: entry.Time, Webhook: hook.Name, Group: read.Group, Item: read.Items[0], Items: len(read.Items)}
	if l.query.Bodies {
		event.Body = sampleOf(entry, raw.Body, read, maxBodyBytes)
	}
	return event, true, nil
}

func (m membership) has(event Event) bool {
	return !slices.Contains(m.Apart, event.Seq) && slices.ContainsFunc(m.Spans, func(s span) bool {
		return s.First <= event.Seq && event.Seq <= s.Last && (s.All || s.Group == event.Group)
	})
}
