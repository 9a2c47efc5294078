package ledger

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// burials bounds the dead letters that are written at once.
const burials = 8

var errTooLargeForStream = &jetstream.APIError{ErrorCode: 10054}

// bury stores dead letters. It runs before their results, so whoever sees a result finds its dead letter.
// Bodies are copied side by side. The entries that list them follow in order, which a replay then keeps.
func (o *outbox) bury(publications []*publication) error {
	var group errgroup.Group
	group.SetLimit(burials)
	awaitTurn := func() {}
	for _, p := range publications {
		if p.deadSeq != 0 {
			await, done := awaitTurn, make(chan struct{})
			awaitTurn = func() { <-done }
			group.Go(func() error {
				defer close(done)
				defer await() // also after a body that is gone
				return o.buryOne(p, await)
			})
		}
	}
	return group.Wait()
}

func (o *outbox) buryOne(p *publication, awaitTurn func()) error {
	if p.deadSeq == 0 {
		return nil
	}
	body, err := o.body(o.ctx, p.deadSeq)
	if errors.Is(err, ErrBodyGone) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range o.store.DeadEntries(p.ref, body, p.body, p.posted, p.deadSeq) {
		err := o.store.Retry(o.ctx, "storing a dead letter", func(ctx context.Context) error {
			_, err := o.store.JetStream.PublishMsg(ctx, entry)
			if errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, errTooLargeForStream) {
				o.options.Log.Error("a dead letter is too large to keep; raise retention.max_bytes", "ref", p.ref.String())
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		awaitTurn()
	}
	p.deadSeq = 0
	return nil
}
