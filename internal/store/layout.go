package store

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
)

const (
	// MaxKept bounds the count of results, of dead-letter entries and of events. Each has a subject of its own,
	// which costs the server memory.
	MaxKept = 2_000_000

	triggersAge         = 7 * 24 * time.Hour
	maxTriggersPerAgent = 10_000
	// triggerAckWait is how long an agent may work on a trigger before it is offered again.
	triggerAckWait = 15 * time.Minute
	// minDuplicateWindow is the server's floor. Nats-Msg-Id is shared by all agents, so it must do nearly nothing.
	minDuplicateWindow = 100 * time.Millisecond
	// firstReservation is what a stream starts with, before Configure finds out how much room the server has.
	firstReservation = 4 << 20
)

type layout struct {
	handle **Stream
	config jetstream.StreamConfig
}

func (s *Store) layouts(o Options) []layout {
	p, public := o.Prefix, string(o.Prefix)+"."
	// A subscriber to a stream's own subject would also see writes that the stream then refuses.
	announced := func(config jetstream.StreamConfig, kind string) jetstream.StreamConfig {
		private, announced := s.Private(kind+".>"), public+kind+".>"
		config.Subjects = []string{private}
		config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: private, Destination: announced}
		config.RePublish = &jetstream.RePublish{Source: announced, Destination: announced}
		return config
	}
	layouts := []layout{
		{&s.Journal, jetstream.StreamConfig{Name: p.Stream("JOURNAL"), Subjects: []string{s.JournalSubject()}}},
		{&s.Intake, jetstream.StreamConfig{
			Name:     p.Stream("INTAKE"),
			Subjects: s.unlessFull(p.Send("*", "*"), p.Call("*"), p.Cancel("*"), s.OwnSubject("*", "*")),
			Discard:  jetstream.DiscardNew, DiscardNewPerSubject: true, AllowDirect: true,
			MaxMsgsPerSubject: o.MaxPerSubject, MaxBytes: o.MaxIntakeBytes,
		}},
		{&s.Results, announced(jetstream.StreamConfig{
			Name: p.ResultsStream(), MaxMsgsPerSubject: 1, AllowDirect: true, AllowAtomicPublish: o.Synced,
			MaxAge: o.ResultsAge, MaxMsgs: MaxKept, MaxBytes: o.MaxKeptBytes,
		}, "result")},
		{&s.Dead, jetstream.StreamConfig{
			Name: p.Stream("DEAD"), Subjects: []string{s.Private("dead.>")}, MaxMsgsPerSubject: 1, AllowAtomicPublish: o.Synced,
			MaxAge: o.DeadAge, MaxMsgs: MaxKept, MaxBytes: o.MaxKeptBytes,
		}},
		{&s.Events, jetstream.StreamConfig{
			Name: p.Stream("EVENTS"), Subjects: s.unlessFull(p.Event("*"), s.Private("event.>")), AllowAtomicPublish: o.Synced,
			MaxAge: o.EventsAge, MaxMsgs: MaxKept, MaxBytes: o.MaxKeptBytes,
		}},
		{&s.Triggers, announced(jetstream.StreamConfig{
			Name: p.TriggersStream(), MaxAge: triggersAge, MaxMsgsPerSubject: maxTriggersPerAgent,
		}, "trigger")},
	}
	for i := range layouts {
		config := &layouts[i].config
		config.Replicas, config.Duplicates = o.Replicas, minDuplicateWindow
		config.Metadata = map[string]string{formatKey: formatVersion}
	}
	return layouts
}

// JournalSubject carries the lease holder's records.
func (s *Store) JournalSubject() string { return s.Private("journal") }

// OwnSubject carries messages that the dispatcher itself queues: digests, notices and replays.
func (s *Store) OwnSubject(agent, channel string) string {
	return s.Private("send." + agent + "." + channel)
}

// ResultSubject is where a result is written.
func (s *Store) ResultSubject(ref client.Ref) string { return "_" + s.Prefix.Result(ref) }

// TriggerSubject is where a trigger is written.
func (s *Store) TriggerSubject(agent string) string { return s.Private("trigger." + agent) }
