package ledger

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/dispatcher/dispatcher/internal/store"
)

const (
	// termHeader names the ledger that wrote an entry.
	termHeader = "Dispatch-Term"
	// A record that exceeds a payload is written in pieces; pieceHeader counts from 1 and ofHeader gives the total.
	pieceHeader = "Dispatch-Piece"
	ofHeader    = "Dispatch-Of"

	// minSnapshotGap is how much is written, at least, between two snapshots.
	minSnapshotGap = 8 << 20
)

// journal writes records, one at a time.
type journal struct {
	*Ledger
	term string
	// fence is the entry with which it took over, and last its latest.
	fence, last uint64
	// sinceSnapshot and snapshotSize are in bytes.
	sinceSnapshot, snapshotSize int
}

// recover fences out any earlier holder, then reads all that it wrote.
func (l *Ledger) recover() (*journal, []*publication, error) {
	j := &journal{Ledger: l, term: nuid.Next()}
	err := l.store.Retry(l.ctx, "taking over the journal", func(ctx context.Context) error {
		ack, err := l.store.JetStream.Publish(ctx, l.store.JournalSubject(), nil)
		if err == nil {
			j.fence, j.last = ack.Sequence, ack.Sequence
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	l.recovered = &recovery{finished: bitmap{}}
	var whole []byte
	var pieces uint64
	err = l.store.Journal.Scan(l.ctx, store.Range{}, func(entry store.Entry) error {
		if entry.Seq > j.last {
			// An earlier try of ours may land late. Either way the safe step is to begin again.
			return ErrSuperseded
		}
		j.sinceSnapshot += len(entry.Data)
		piece := entry.Number(pieceHeader)
		if piece <= 1 {
			whole, pieces = nil, 0
		}
		// A record whose writer died, or whose start was purged, is never complete.
		whole, pieces = append(whole, entry.Data...), pieces+1
		if piece != 0 && (piece != pieces || piece != entry.Number(ofHeader)) {
			return nil
		}
		return l.replay(whole, l.recovered)
	})
	if err == nil {
		err = l.checkIntake()
	}
	return j, l.recovered.unsure, err
}

// checkIntake refuses an intake stream that is behind the journal: its new publishes would be taken for old ones.
func (l *Ledger) checkIntake() error {
	state, err := l.store.Intake.State(l.ctx)
	if last := state.LastSeq; err == nil && last < l.judged {
		return fmt.Errorf("%w: the intake stream ends at %d but the journal has seen %d, so one was deleted or restored without the other. "+
			"Restore both from one backup, or delete stream %s to send whatever the intake holds", ErrInconsistent, last, l.judged, l.store.Prefix.Stream("JOURNAL"))
	}
	return err
}

// ErrInconsistent reports stored data that needs a person.
var ErrInconsistent = errors.New("the stored data does not fit together")

// stopIfSuperseded may be called from any goroutine. A successor writes to the journal before anything else.
func (j *journal) stopIfSuperseded(ctx context.Context) error {
	last, _, err := j.store.Journal.Last(ctx, j.store.JournalSubject())
	if err == nil && last.Seq > j.fence && last.Header.Get(termHeader) != j.term {
		j.stop(ErrSuperseded)
		return ErrSuperseded
	}
	return err
}

func (j *journal) run() error {
	for {
		select {
		case <-j.ctx.Done():
			return nil
		case <-j.wakeWriter:
		}
		receipt, snapshot := j.take()
		if receipt == nil {
			continue
		}
		if snapshot {
			receipt.snapshotAt = j.last + 1
		}
		if err := j.write(receipt.record); err != nil {
			return err
		}
		receipt.record = nil
		close(receipt.stored)
		select {
		case j.stored <- receipt:
		case <-j.ctx.Done():
		}
	}
}

func (j *journal) take() (receipt *Receipt, snapshot bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if receipt = j.next; !receipt.wanted {
		return nil, false
	}
	j.next = j.newReceipt()
	j.sinceSnapshot += len(receipt.record) + journalEntryOverhead
	if snapshot = j.recovered == nil && j.sinceSnapshot > max(minSnapshotGap, 2*j.snapshotSize); snapshot {
		before := len(receipt.record)
		j.snapshot(&receipt.record, j.live)
		j.sinceSnapshot, j.snapshotSize = 0, len(receipt.record)-before
	}
	receipt.record.op(opMarks).number(j.judged).number(j.serial).number(j.announced.Load())
	return receipt, snapshot
}

// journalEntryOverhead weighs an entry by what it costs to read back, so that many small ones also bring a snapshot.
const journalEntryOverhead = 256

func (j *journal) write(whole []byte) error {
	size := j.store.MaxBody()
	pieces := (len(whole) + size - 1) / size
	for piece := range pieces {
		message := &nats.Msg{
			Subject: j.store.JournalSubject(), Data: whole[piece*size : min(len(whole), (piece+1)*size)],
			Header: nats.Header{termHeader: {j.term}, jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(j.last, 10)}},
		}
		if pieces > 1 {
			message.Header[pieceHeader], message.Header[ofHeader] = []string{strconv.Itoa(piece + 1)}, []string{strconv.Itoa(pieces)}
		}
		if err := j.append(message); err != nil {
			return err
		}
		j.last++
	}
	return nil
}

func (j *journal) append(message *nats.Msg) error {
	superseded := false
	err := j.store.Retry(j.ctx, "writing the journal", func(ctx context.Context) error {
		_, err := j.store.JetStream.PublishMsg(ctx, message)
		if !store.WrongSequence(err) { // after a failed write, the server may show an entry that is not on disk
			return err
		}
		// The entry that is in the way may be this one, from a try whose answer was lost.
		last, _, lookup := j.store.Journal.Last(ctx, message.Subject)
		if lookup != nil || last.Seq <= j.last {
			return err
		}
		superseded = last.Header.Get(termHeader) != j.term
		return nil
	})
	if superseded {
		return ErrSuperseded
	}
	return err
}
