package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
	"golang.org/x/sync/errgroup"
)

const (
	eventTypeHeader = "Dispatch-Event"
	// A body that exceeds a payload is stored first, in pieces. The event names them and gives their total size.
	piecesHeader = "Dispatch-Pieces"
	sizeHeader   = "Dispatch-Size"
	pieceToken   = "piece"

	// eventTimeout bounds storing one event, inside the 10 s that GitHub waits.
	eventTimeout = 8 * time.Second
	// recentDeliveries is how many ids, at least, a process remembers so as not to ask NATS about a redelivery.
	recentDeliveries = 10_000
	// singleWrites bounds the events that are written side by side outside a batch.
	singleWrites = 64
)

// Event is one delivery of a webhook.
type Event struct {
	Webhook string
	// Type is what the sender says of it outside the body, such as "pull_request".
	Type string
	Body []byte
}

// Delivery identifies an event: another with this ID within Window is a redelivery. The zero value is none.
type Delivery struct {
	ID     string
	Window time.Duration
}

// EventWriter stores events, each delivery once, whichever process it reaches. Events that arrive during a write
// share the next one, and its sync. It is safe for concurrent use.
type EventWriter struct {
	store *Store

	mu      sync.Mutex
	waiting []*eventWrite
	writing bool
	// underway has the writes that have not ended, and recent and older the times of stored deliveries, by subject.
	underway      map[string]*eventWrite
	recent, older map[string]time.Time
}

type eventWrite struct {
	message  *nats.Msg
	window   time.Duration
	deadline time.Time
	done     chan struct{}
	// earlier is when the delivery was stored, if not by this write.
	earlier time.Time
	err     error
}

// NewEventWriter returns a writer that needs no closing.
func (s *Store) NewEventWriter() *EventWriter {
	return &EventWriter{store: s, underway: map[string]*eventWrite{}, recent: map[string]time.Time{}}
}

// Write returns once the event is stored, or is known to be a redelivery.
func (w *EventWriter) Write(ctx context.Context, event Event, delivery Delivery) (redelivery bool, err error) {
	if w.store.Full() {
		return false, ErrDiskFull
	}
	message := &nats.Msg{Subject: w.store.Private("event." + event.Webhook + ".any"), Data: event.Body, Header: nats.Header{}}
	if delivery.ID != "" {
		sum := sha256.Sum256([]byte(delivery.ID))
		message.Subject = w.store.Private("event." + event.Webhook + "." + base64.RawURLEncoding.EncodeToString(sum[:15]))
		message.Header.Set(jetstream.ExpectedLastSubjSeqHeader, "0")
	}
	if event.Type != "" {
		message.Header.Set(eventTypeHeader, event.Type)
	}
	write := &eventWrite{message: message, window: delivery.Window, deadline: time.Now().Add(eventTimeout), done: make(chan struct{})}
	ctx, cancel := context.WithDeadline(ctx, write.deadline)
	defer cancel()
	if len(event.Body) > w.store.MaxBody() {
		if err := w.storePieces(ctx, event.Webhook, message); err != nil {
			return false, err
		}
	}
	joined := w.join(write)
	if joined == nil {
		return true, nil
	}
	select {
	case <-joined.done:
		return joined != write || !joined.earlier.IsZero(), joined.err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (w *EventWriter) storePieces(ctx context.Context, webhook string, message *nats.Msg) error {
	subject := w.store.Private("event." + webhook + "." + pieceToken + "." + nuid.Next())
	for piece := range slices.Chunk(message.Data, w.store.MaxBody()) {
		if _, err := w.store.JetStream.Publish(ctx, subject, piece); err != nil {
			return err
		}
	}
	message.Header.Set(piecesHeader, subject)
	message.Header.Set(sizeHeader, strconv.Itoa(len(message.Data)))
	message.Data = nil
	return nil
}

// join returns the write to wait for, which may be another of the same delivery, or nil if that is stored.
func (w *EventWriter) join(write *eventWrite) *eventWrite {
	w.mu.Lock()
	defer w.mu.Unlock()
	if subject := write.message.Subject; write.window > 0 {
		if time.Since(w.recent[subject]) < write.window || time.Since(w.older[subject]) < write.window {
			return nil
		}
		if other := w.underway[subject]; other != nil {
			return other
		}
		w.underway[subject] = write
	}
	if w.waiting = append(w.waiting, write); !w.writing {
		w.writing = true
		go w.drain()
	}
	return write
}

func (w *EventWriter) drain() {
	for batch := w.next(nil); len(batch) > 0; batch = w.next(batch) {
		ctx, cancel := context.WithDeadline(context.Background(), batch[0].deadline)
		if !w.writeTogether(ctx, batch) {
			var group errgroup.Group
			group.SetLimit(singleWrites)
			for _, write := range batch {
				group.Go(func() error {
					write.err = w.writeAlone(ctx, write)
					return nil
				})
			}
			_ = group.Wait()
		}
		cancel()
	}
}

// next ends the writes of one batch and takes the next.
func (w *EventWriter) next(ended []*eventWrite) (batch []*eventWrite) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for _, write := range ended {
		delete(w.underway, write.message.Subject)
		if write.window > 0 && write.err == nil {
			w.remember(write, now)
		}
		close(write.done)
	}
	count, size := 0, 0
	for count < min(len(w.waiting), MaxBatch) && size < MaxBatchBytes {
		size += len(w.waiting[count].message.Data)
		count++
	}
	batch, w.waiting, w.writing = w.waiting[:count], slices.Clone(w.waiting[count:]), count > 0
	return batch
}

func (w *EventWriter) remember(write *eventWrite, now time.Time) {
	if len(w.recent) >= recentDeliveries {
		w.recent, w.older = map[string]time.Time{}, w.recent
	}
	if w.recent[write.message.Subject] = now; !write.earlier.IsZero() {
		w.recent[write.message.Subject] = write.earlier
	}
}

// writeTogether reports false if the events must be written one by one: a single redelivery fails a whole batch.
func (w *EventWriter) writeTogether(ctx context.Context, batch []*eventWrite) bool {
	if !w.store.synced || len(batch) < minAtomicBatch || ctx.Err() != nil {
		return false
	}
	messages := make([]*nats.Msg, len(batch))
	for i, write := range batch {
		messages[i] = write.message
	}
	_, _, err := w.store.Events.Append(ctx, messages)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return false
	}
	// Without an answer it may be stored, and an event with no id would then be stored twice.
	for _, write := range batch {
		write.err = err
	}
	return true
}

func (w *EventWriter) writeAlone(ctx context.Context, write *eventWrite) error {
	for ctx.Err() == nil {
		_, err := w.store.JetStream.PublishMsg(ctx, write.message)
		if _, refused := errors.AsType[*jetstream.APIError](err); !refused || write.window == 0 {
			return err
		}
		last, found, lookup := w.store.Events.Last(ctx, write.message.Subject)
		if lookup != nil {
			return lookup
		}
		if found && time.Since(last.Time) < write.window {
			write.earlier = last.Time
			return nil
		}
		expected := strconv.FormatUint(last.Seq, 10)
		if write.message.Header.Get(jetstream.ExpectedLastSubjSeqHeader) == expected {
			return err // it was refused for another reason
		}
		write.message.Header.Set(jetstream.ExpectedLastSubjSeqHeader, expected)
	}
	return ctx.Err()
}

// EventWebhook names the webhook of an entry of the events stream. It is "" for a piece of a large body.
func EventWebhook(entry Entry) string {
	tokens := strings.SplitN(entry.Subject, ".", 5)
	if len(tokens) == 5 {
		return ""
	}
	return tokens[2]
}

// ReadEvent reads an entry for which [EventWebhook] gives a name. A body whose pieces are gone is empty.
func (s *Store) ReadEvent(ctx context.Context, entry Entry) (Event, error) {
	event := Event{Webhook: EventWebhook(entry), Type: entry.Header.Get(eventTypeHeader), Body: entry.Data}
	pieces := entry.Header.Get(piecesHeader)
	if pieces == "" || !strings.HasPrefix(entry.Subject, s.Private("")) {
		return event, nil
	}
	var whole bytes.Buffer
	err := s.Events.Scan(ctx, Range{Subject: pieces}, func(piece Entry) error {
		whole.Write(piece.Data)
		return nil
	})
	if err != nil {
		return event, fmt.Errorf("reading a large event: %w", err)
	}
	if uint64(whole.Len()) == entry.Number(sizeHeader) {
		event.Body = whole.Bytes()
	}
	return event, nil
}
