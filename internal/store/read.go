package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// readAhead bounds the entries that a reader buffers; their bytes are bounded by a few of the largest payloads.
	readAhead = 2048
	// heartbeat is how soon a reader notices that its server is gone.
	heartbeat = time.Second
)

// ErrStop, from a visitor, ends a read without an error.
var ErrStop = errors.New("stop reading")

// Range selects entries to read.
type Range struct {
	// From is the first sequence; Subject may have wildcards. By default, everything.
	From    uint64
	Subject string
	// HeadersOnly leaves out the data; [Entry.Size] still tells its size.
	HeadersOnly bool
}

// Size is the size of the entry's data, also when only its headers were read.
func (e Entry) Size() uint64 { return max(uint64(len(e.Data)), e.Number(nats.MsgSize)) }

// Scan visits, in order, the entries that are stored now.
func (s *Stream) Scan(ctx context.Context, r Range, visit func(Entry) error) error {
	return s.Follow(ctx, r, visit, func() error { return ErrStop })
}

// Follow visits entries in order, each once, until ctx ends or a callback fails. It calls caughtUp once, after
// everything that was stored when it began. It rides out a lost server.
func (s *Stream) Follow(ctx context.Context, r Range, visit func(Entry) error, caughtUp func() error) error {
	reader := reader{stream: s, Range: r, visit: visit, caughtUp: caughtUp}
	reader.From = max(r.From, 1)
	state, err := s.State(ctx)
	if err != nil {
		return err
	}
	for reader.end = state.LastSeq; ; {
		err := reader.read(ctx)
		if errors.Is(err, ErrStop) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

type reader struct {
	Range
	stream   *Stream
	visit    func(Entry) error
	caughtUp func() error
	// end is the last sequence to read before caughtUp.
	end uint64
}

// read returns nil when it should be started again.
func (r *reader) read(ctx context.Context) error {
	if err := r.checkEnd(ctx, true); err != nil {
		return err
	}
	messages, stop, err := r.subscribe(ctx)
	if err != nil {
		return err
	}
	defer stop()
	var delivered uint64
	for {
		message, err := r.next(messages)
		if err != nil {
			return context.Cause(ctx)
		}
		meta, err := message.Metadata()
		if delivered++; err != nil || meta.Sequence.Consumer != delivered {
			return context.Cause(ctx) // one was lost on the way
		}
		r.From = meta.Sequence.Stream + 1
		err = r.visit(Entry{
			Subject: message.Subject(), Seq: meta.Sequence.Stream, Time: meta.Timestamp,
			Header: message.Headers(), Data: message.Data(),
		})
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if err := r.checkEnd(ctx, meta.NumPending == 0); err != nil {
			return err
		}
	}
}

func (r *reader) next(messages jetstream.MessagesContext) (jetstream.Msg, error) {
	if r.caughtUp == nil {
		return messages.Next()
	}
	// The entry that we read towards may be deleted meanwhile.
	return messages.Next(jetstream.NextMaxWait(2 * heartbeat))
}

// checkEnd calls caughtUp when it is due. The last entries may have been deleted, so with ask it has the stream's
// leader say whether any is left: a replica may lag.
func (r *reader) checkEnd(ctx context.Context, ask bool) error {
	if r.caughtUp == nil {
		return nil
	}
	reached := r.From > r.end
	if ask && !reached {
		err := r.stream.store.Retry(ctx, "finding the end of "+r.stream.name, func(ctx context.Context) error {
			next, found, err := r.stream.Next(ctx, cmp.Or(r.Subject, ">"), r.From)
			reached = !found || next.Seq > r.end
			return err
		})
		if err != nil {
			return err
		}
	}
	if !reached {
		return nil
	}
	caughtUp := r.caughtUp
	r.caughtUp = nil
	return caughtUp()
}

func (r *reader) subscribe(ctx context.Context) (jetstream.MessagesContext, func(), error) {
	var (
		consumer jetstream.Consumer
		messages jetstream.MessagesContext
	)
	err := r.stream.store.Retry(ctx, "reading "+r.stream.name, func(ctx context.Context) (err error) {
		consumer, err = r.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.From,
			FilterSubject: r.Subject, HeadersOnly: r.HeadersOnly, AckPolicy: jetstream.AckNonePolicy,
			Replicas: 1, MemoryStorage: true, InactiveThreshold: 30 * time.Second,
		})
		if err != nil {
			return err
		}
		messages, err = consumer.Messages(
			jetstream.PullMaxMessagesWithBytesLimit(readAhead, 2*int(r.stream.store.Conn.MaxPayload())),

			jetstream.PullHeartbeat(heartbeat), jetstream.WithMessagesErrOnMissingHeartbeat(true))
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	unwatch := context.AfterFunc(ctx, messages.Stop)
	return messages, func() {
		unwatch()
		messages.Stop()
		// No answer is awaited: the server drops an idle consumer by itself.
		conn := r.stream.store.Conn
		_ = conn.PublishRequest(jetstream.DefaultAPIPrefix+"CONSUMER.DELETE."+r.stream.name+"."+consumer.CachedInfo().Name, conn.NewInbox(), nil)
	}, nil
}
