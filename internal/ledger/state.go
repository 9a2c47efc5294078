package ledger

import (
	"slices"
	"time"
)

// state is what the journal holds, besides which publishes have finished.
type state struct {
	values map[string]value
	notes  map[uint64][]byte
	// judged is the last publish that has been through admission.
	judged uint64
	// serial numbers publications.
	serial uint64
}

type value struct {
	data  []byte
	until int64
}

func (v value) expired(now int64) bool { return v.until != 0 && v.until <= now }

func newState() state {
	// A fleet whose journal was lost must still number its publications above the ones that are stored.
	return state{values: map[string]value{}, notes: map[uint64][]byte{}, serial: uint64(time.Now().UnixMicro())}
}

// snapshot restates everything, so that the records before it can go.
func (s *state) snapshot(r *record, live bitmap) {
	r.op(opSnapshot).number(s.judged).number(uint64(len(live)))
	for index, word := range live {
		r.number(index).number(word)
	}
	now := time.Now().UnixNano()
	for key, v := range s.values {
		if v.expired(now) {
			delete(s.values, key)
		} else {
			r.put(key, v)
		}
	}
	for seq, note := range s.notes {
		r.op(opNote).number(seq).bytes(note)
	}
}

// recovery is the outcome of reading the journal.
type recovery struct {
	// Up to base, whatever is not in live had finished at the last snapshot. finished holds those since.
	base           uint64
	live, finished bitmap
	// unsure are publications that may not have been made.
	unsure []*publication
}

func (r *recovery) isFinished(seq uint64) bool {
	return r.finished.has(seq) || seq <= r.base && !r.live.has(seq)
}

func (s *state) replay(data []byte, r *recovery) error {
	c := cursor{rest: data}
	for len(c.rest) > 0 {
		switch op(c.number()) {
		case opPut:
			key := c.text()
			s.values[key] = value{data: c.bytes(), until: int64(c.number())}
		case opDelete:
			delete(s.values, c.text())
		case opNote:
			seq := c.number()
			s.notes[seq] = c.bytes()
		case opFinish:
			seq := c.number()
			r.finished.set(seq)
			delete(s.notes, seq)
		case opPublish:
			r.unsure = append(r.unsure, c.publication())
		case opMarks:
			s.judged, s.serial = c.number(), c.number()
			announced := c.number()
			r.unsure = slices.DeleteFunc(r.unsure, func(p *publication) bool { return p.serial <= announced })
		case opSnapshot:
			clear(s.values)
			clear(s.notes)
			r.base, r.live, r.finished = c.number(), bitmap{}, bitmap{}
			for words := c.number(); words > 0 && c.err == nil; words-- {
				index := c.number()
				r.live[index] = c.number()
			}
		default:
			return errCorrupt
		}
	}
	return c.err
}

// bitmap is a set of sequences that is small when they lie close together.
type bitmap map[uint64]uint64

func (b bitmap) has(seq uint64) bool { return b[seq/64]&(1<<(seq%64)) != 0 }

func (b bitmap) set(seq uint64) { b[seq/64] |= 1 << (seq % 64) }

func (b bitmap) clear(seq uint64) {
	if b[seq/64] &^= 1 << (seq % 64); b[seq/64] == 0 {
		delete(b, seq/64)
	}
}
