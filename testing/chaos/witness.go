package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
)

// witness gathers what a stream stores. The stream keeps only the last result of an id, so it also listens.
type witness[T any] struct {
	stream  string
	mu      sync.Mutex
	entries map[uint64][]byte
}

func listen[T any](conn *nats.Conn, stream, subject string) (*witness[T], error) {
	w := &witness[T]{stream: stream, entries: map[uint64][]byte{}}
	_, err := conn.Subscribe(subject, func(m *nats.Msg) {
		seq, _ := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
		w.note(seq, m.Data)
	})
	return w, err
}

func (w *witness[T]) note(seq uint64, data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entries[seq] = data
}

// testify reads the stream, and returns all that it holds or announced, in order.
func (w *witness[T]) testify(ctx context.Context, js jetstream.JetStream) (all []stored[T], last uint64, err error) {
	if !until(ctx, time.Second, func() bool { last, err = w.read(ctx, js); return err == nil }) {
		return nil, 0, fmt.Errorf("reading %s: %w", w.stream, errors.Join(err, ctx.Err()))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, seq := range slices.Sorted(maps.Keys(w.entries)) {
		entry := stored[T]{Seq: seq}
		if err := json.Unmarshal(w.entries[seq], &entry.Value); err != nil {
			return nil, 0, fmt.Errorf("entry %d of %s: %w", seq, w.stream, err)
		}
		all = append(all, entry)
	}
	return all, last, nil
}

func (w *witness[T]) read(ctx context.Context, js jetstream.JetStream) (last uint64, err error) {
	state, err := stateOf(ctx, js, w.stream)
	if err != nil || state.Msgs == 0 {
		return state.LastSeq, err
	}
	consumer, err := js.OrderedConsumer(ctx, w.stream, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return 0, err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return 0, err
	}
	defer messages.Stop()
	for last < state.LastSeq {
		message, err := messages.Next(jetstream.NextMaxWait(10 * time.Second))
		if err != nil {
			return 0, err
		}
		meta, err := message.Metadata()
		if err != nil {
			return 0, err
		}
		last = meta.Sequence.Stream
		w.note(last, message.Data())
	}
	return last, nil
}

func stateOf(ctx context.Context, js jetstream.JetStream, name string) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	if info := stream.CachedInfo(); info.Cluster == nil || info.Cluster.Leader != "" {
		return info.State, nil
	}
	return jetstream.StreamState{}, errors.New(name + " has no leader")
}

// witnesses are those of a fleet's results and triggers.
type witnesses struct {
	results  *witness[client.Result]
	triggers *witness[client.Trigger]
}

func (w *witnesses) listen(conn *nats.Conn) (err error) {
	if w.results, err = listen[client.Result](conn, prefix.ResultsStream(), string(prefix)+".result.>"); err == nil {
		w.triggers, err = listen[client.Trigger](conn, prefix.TriggersStream(), prefix.Trigger("*"))
	}
	return err
}

func (w *witnesses) report(ctx context.Context, js jetstream.JetStream, r *record) (err error) {
	if r.Results, r.Answers, err = w.results.testify(ctx, js); err != nil {
		return err
	}
	if r.Triggers, _, err = w.triggers.testify(ctx, js); err != nil {
		return err
	}
	until(ctx, time.Second, func() bool {
		var intake jetstream.StreamState
		intake, err = stateOf(ctx, js, prefix.Stream("INTAKE"))
		r.Publishes = intake.LastSeq
		return err == nil
	})
	return err
}
