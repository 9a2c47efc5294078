package store

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// readAhead bounds the entries that a reader buffers; their bytes are bounded by a few of the largest payloads.
	readAhead = 2048
	// watchEvery is the pace at which a reader that gets nothing checks that there is nothing.
	watchEvery = time.Second
)

// ErrStop is how a visitor ends a read without an error.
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
	state, err := s.State(ctx)
	if err != nil {
		return err
	}
	r.From = max(r.From, 1)
	reader := reader{stream: s, Range: r, visit: visit, caughtUp: caughtUp, end: state.LastSeq}
	for {
		if err := reader.read(ctx); errors.Is(err, ErrStop) {
			return nil
		} else if !errors.Is(err, errRestart) {
			return err
		}
	}
}

// errRestart ends a subscription that has lost an entry, or its server.
var errRestart = errors.New("the read must start again")

type reader struct {
	stream *Stream
	visit  func(Entry) error
	// end is the last sequence to read before caughtUp.
	end uint64

	// mu guards the rest, and is held during callbacks.
	mu sync.Mutex
	Range
	caughtUp func() error
}

// read lasts for one subscription. It never returns nil.
func (r *reader) read(outer context.Context) error {
	if _, err := r.look(outer); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(outer)
	defer fail(nil)
	var delivered uint64
	var failure error // a callback's, which a restart must not hide
	stop, err := r.subscribe(ctx, fail, func(message jetstream.Msg) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if ctx.Err() == nil {
			delivered++
			if failure = r.take(outer, message, delivered); failure != nil {
				fail(failure)
			}
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	err = r.watch(ctx, outer)
	fail(err)
	r.mu.Lock() // no callback outlives the read
	defer r.mu.Unlock()
	return cmp.Or(failure, err, context.Cause(ctx))
}

func (r *reader) take(ctx context.Context, message jetstream.Msg, delivered uint64) error {
	meta, err := message.Metadata()
	if err != nil || meta.Sequence.Consumer != delivered {
		return errRestart
	}
	r.From = meta.Sequence.Stream + 1
	err = r.visit(Entry{
		Subject: message.Subject(), Seq: meta.Sequence.Stream, Time: meta.Timestamp,
		Header: message.Headers(), Data: message.Data(),
	})
	switch {
	case err != nil || r.caughtUp == nil:
		return err
	case r.From > r.end:
		return r.reachEnd()
	case meta.NumPending == 0: // the last entries may have been deleted, or this replica may lag
		_, err = r.look(ctx)
	}
	return err
}

// watch notices an entry that is stored but does not arrive. If the last one is lost, no gap would ever show it.
func (r *reader) watch(ctx, outer context.Context) error {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var from uint64
	for overdue := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		r.mu.Lock()
		stalled, missing, err := from == r.From && ctx.Err() == nil, false, error(nil)
		if from = r.From; stalled {
			missing, err = r.look(outer)
		}
		r.mu.Unlock()
		if err != nil {
			return err
		}
		if missing && overdue {
			return errRestart
		}
		overdue = missing
	}
}

// look asks the stream's leader whether anything is left to read, and calls caughtUp if that is due.
func (r *reader) look(ctx context.Context) (found bool, err error) {
	var next Entry
	err = r.stream.store.Retry(ctx, "reading "+r.stream.name, func(ctx context.Context) (err error) {
		next, found, err = r.stream.Next(ctx, cmp.Or(r.Subject, ">"), r.From)
		return err
	})
	if err == nil && r.caughtUp != nil && (!found || next.Seq > r.end) {
		err = r.reachEnd()
	}
	return found, err
}

func (r *reader) reachEnd() error {
	caughtUp := r.caughtUp
	r.caughtUp = nil
	return caughtUp()
}

func (r *reader) subscribe(ctx context.Context, fail func(error), take jetstream.MessageHandler) (stop func(), err error) {
	var (
		conn     = r.stream.store.Conn
		consumer jetstream.Consumer
		running  jetstream.ConsumeContext
	)
	err = r.stream.store.Retry(ctx, "reading "+r.stream.name, func(ctx context.Context) (err error) {
		consumer, err = r.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.From,
			FilterSubject: r.Subject, HeadersOnly: r.HeadersOnly, AckPolicy: jetstream.AckNonePolicy,
			Replicas: 1, MemoryStorage: true, InactiveThreshold: 30 * time.Second,
		})
		if err != nil {
			return err
		}
		running, err = consumer.Consume(take, jetstream.PullMaxMessagesWithBytesLimit(readAhead, 2*int(conn.MaxPayload())),
			jetstream.ConsumeErrHandler(func(jetstream.ConsumeContext, error) { fail(errRestart) }))
		return err
	})
	return func() {
		running.Stop()
		// No answer is awaited: the server drops an idle consumer by itself.
		_ = conn.PublishRequest(jetstream.DefaultAPIPrefix+"CONSUMER.DELETE."+r.stream.name+"."+consumer.CachedInfo().Name, conn.NewInbox(), nil)
	}, err
}
