package ledger

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/store"
)

const (
	serialHeader = "Dispatch-Serial"
	// digestHeader is only on a result that uses up its id.
	digestHeader = "Dispatch-Digest"

	// Where every write is synced, a round of busyFrom publications makes the next one wait for linger.
	busyFrom = 3
	linger   = 5 * time.Millisecond
)

// outKind is stored, so its values never change.
type outKind uint8

const (
	outResult  outKind = 0
	outTrigger outKind = 1
	outMessage outKind = 2
)

// publication is something to publish once the record that holds it is stored.
type publication struct {
	kind   outKind
	serial uint64
	ref    client.Ref
	body   []byte

	// spent says that a result uses up its id, for a body with this digest.
	digest uint64
	spent  bool
	// through is the last publish that had been admitted by then.
	through uint64
	// deadSeq, if set, is the publish to keep as a dead letter; posted counts its parts that did arrive.
	deadSeq uint64
	posted  uint64
	// summary is the result without its response, for [Options.OnResult]. It is not stored.
	summary *client.Result
}

// outbox makes the publications of stored records, in order.
//
// A holder that was frozen or cut off may still make those that its successor has made for it. So on a shared
// server each result and trigger names the sequence that it follows, and of two such writes one is refused.
type outbox struct {
	*Ledger
	journal *journal
	// last has the last sequences of the results and the triggers, by kind.
	last [2]uint64
}

// collect takes the records that are stored. Under load it waits a moment for more, so that they share a write.
func (o *outbox) collect(busy bool) (receipts []*Receipt) {
	select {
	case <-o.ctx.Done():
		return nil
	case receipt := <-o.stored:
		receipts = append(receipts, receipt)
	}
	if busy {
		time.Sleep(linger)
	}
	for len(o.stored) > 0 {
		receipts = append(receipts, <-o.stored)
	}
	return receipts
}

func (o *outbox) run() error {
	for busy := false; o.ctx.Err() == nil; {
		receipts := o.collect(busy)
		var publications []*publication
		var finished []*Ticket
		for _, receipt := range receipts {
			publications, finished = append(publications, receipt.publications...), append(finished, receipt.finished...)
		}
		if err := o.bury(publications); err != nil {
			return err
		}
		if err := o.retire(finished); err != nil {
			return err
		}
		if err := o.publishAll(publications); err != nil {
			return err
		}
		for _, receipt := range receipts {
			o.settle(receipt)
		}
		busy = o.store.Synced() && len(publications) >= busyFrom
	}
	return nil
}

func (o *outbox) publishAll(publications []*publication) error {
	var batch []*publication
	size := 0
	for i, p := range publications {
		if p.kind == outResult {
			batch, size = append(batch, p), size+len(p.body)
		} else if err := o.publishOne(p, false); err != nil {
			return err
		}
		if len(batch) == store.MaxBatch || size > store.MaxBatchBytes || i == len(publications)-1 && len(batch) > 0 {
			if err := o.publishResults(batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
	}
	return nil
}

// publishResults spends one acknowledgement on many results. Only the holder writes results, so the last one's
// sequence proves that all were stored.
func (o *outbox) publishResults(batch []*publication) error {
	messages := make([]*nats.Msg, len(batch))
	for i, p := range batch {
		messages[i] = o.message(p, uint64(i))
	}
	ctx, cancel := context.WithTimeout(o.ctx, store.RequestTimeout)
	defer cancel()
	last, atomic, err := o.store.Results.Append(ctx, messages)
	if err == nil && (atomic || last == o.last[outResult]+uint64(len(batch))) {
		o.last[outResult] = last
		return nil
	}
	return o.reconcile(batch)
}

// reconcile makes those of the publications that were not made.
func (o *outbox) reconcile(publications []*publication) error {
	err := errors.Join(o.findEnd(o.ctx, outResult), o.findEnd(o.ctx, outTrigger))
	for i := 0; err == nil && i < len(publications); i++ {
		err = o.publishOne(publications[i], true)
	}
	return err
}

// findEnd must come before [outbox.made]: a write that lands after it then has ours refused.
func (o *outbox) findEnd(ctx context.Context, kind outKind) error {
	if kind == outMessage {
		return nil
	}
	state, err := o.streamOf(kind).State(ctx)
	if err != nil {
		return err
	}
	o.last[kind] = state.LastSeq
	if !o.store.Shared() {
		return nil
	}
	// If the end is a successor's, that one also makes the publications that follow.
	return o.store.Retry(ctx, "looking for a successor", o.journal.stopIfSuperseded)
}

func (o *outbox) streamOf(kind outKind) *store.Stream {
	if kind == outTrigger {
		return o.store.Triggers
	}
	return o.store.Results
}

func (o *outbox) publishOne(p *publication, unsure bool) error {
	tried := false
	return o.store.Retry(o.ctx, "storing a result, trigger or digest", func(ctx context.Context) error {
		if tried {
			if err := o.findEnd(ctx, p.kind); err != nil {
				return err
			}
		}
		if unsure || tried {
			if made, err := o.made(ctx, p); made || err != nil {
				return err
			}
			if err := o.buryOne(p, func() {}); err != nil {
				return err
			}
		}
		tried = true
		return o.send(ctx, p)
	})
}

// send gives up, with no error, on a publication that waiting would not help.
func (o *outbox) send(ctx context.Context, p *publication) error {
	ack, err := o.store.JetStream.PublishMsg(ctx, o.message(p, 0))
	switch {
	case err == nil && p.kind != outMessage:
		o.last[p.kind] = ack.Sequence
	case p.kind == outMessage && overLimit(err):
		// Waiting for room would stop the results that make room.
		o.options.Log.Error("the queue is full; a digest or notice is not posted", "ref", p.ref.String(), "error", err)
	case errors.Is(err, nats.ErrMaxPayload):
		o.options.Log.Error("too large for this NATS server; raise its max_payload", "ref", p.ref.String())
	default:
		return err
	}
	return nil
}

// overLimit tells a stream's limit from a failing disk, which has the same code.
func overLimit(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && refusal.ErrorCode == store.CodeRefused && strings.HasPrefix(refusal.Description, "maximum")
}

// made reports whether a publication, or a later one in its place, is stored. A message of our own is never
// looked for: its id makes a repeat harmless.
func (o *outbox) made(ctx context.Context, p *publication) (bool, error) {
	subject := o.store.Prefix.Result(p.ref)
	switch p.kind {
	case outMessage:
		return false, nil
	case outTrigger:
		subject = o.store.Prefix.Trigger(p.ref.Agent)
	}
	last, _, err := o.streamOf(p.kind).Last(ctx, subject)
	return last.Number(serialHeader) >= p.serial, err
}

// message makes what is written after ahead others that are not acknowledged yet.
func (o *outbox) message(p *publication, ahead uint64) *nats.Msg {
	number := func(n uint64) []string { return []string{strconv.FormatUint(n, 10)} }
	message := &nats.Msg{Data: p.body, Header: nats.Header{serialHeader: number(p.serial)}}
	if o.store.Shared() && p.kind != outMessage {
		message.Header[jetstream.ExpectedLastSeqHeader] = number(o.last[p.kind] + ahead)
	}
	switch p.kind {
	case outMessage:
		message.Subject = o.store.OwnSubject(p.ref.Agent, p.ref.Channel)
	case outTrigger:
		message.Subject = o.store.TriggerSubject(p.ref.Agent)
	case outResult:
		message.Subject = o.store.ResultSubject(p.ref)
		message.Header[client.ThroughHeader] = number(p.through)
		if p.spent {
			message.Header[digestHeader] = number(p.digest)
		}
	}
	return message
}

// settle releases what waited for a record's publications.
func (o *outbox) settle(receipt *Receipt) {
	o.mu.Lock()
	for _, p := range receipt.publications {
		if o.unannounced[p.ref] == p {
			delete(o.unannounced, p.ref)
		}
		o.announced.Store(p.serial)
	}
	o.journalFloor = max(o.journalFloor, receipt.snapshotAt)
	o.mu.Unlock()
	if len(receipt.publications) > 0 || len(receipt.finished) > 0 || receipt.snapshotAt != 0 {
		signal(o.wakeTrimmer)
	}
	for _, p := range receipt.publications {
		if p.summary != nil && o.options.OnResult != nil {
			o.options.OnResult(*p.summary)
		}
	}
	receipt.publications, receipt.finished = nil, nil
	close(receipt.announced)
}
