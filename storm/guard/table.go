package guard

import (
	"encoding/json"
	"strconv"
)

// table is a map of bounded size that forgets what was used least lately. Only counters live in tables, never a
// halt. An entry goes into checkpoints once it is kept.
type table[V any] struct {
	name    string
	limit   int
	entries map[uint64]*entry[V]
	// ring.next is the newest entry and ring.prev the oldest.
	ring    entry[V]
	changed map[uint64]struct{}
}

type entry[V any] struct {
	// Owner is the hash of an agent's name.
	Owner uint64 `json:"owner"`
	Value V      `json:"value"`

	key        uint64
	prev, next *entry[V]
	kept       bool
}

func newTable[V any](name string, limit int) *table[V] {
	t := &table[V]{name: name, limit: limit, entries: map[uint64]*entry[V]{}, changed: map[uint64]struct{}{}}
	t.ring.prev, t.ring.next = &t.ring, &t.ring
	return t
}

// find returns nil for a key that has no entry.
func (t *table[V]) find(key uint64) *entry[V] {
	e := t.entries[key]
	if e != nil {
		e.unlink()
		t.link(e)
	}
	return e
}

// at makes the entry if there is none.
func (t *table[V]) at(key, owner uint64) *entry[V] {
	e := t.find(key)
	if e != nil {
		return e
	}
	if len(t.entries) < t.limit {
		e = new(entry[V])
	} else {
		e = t.ring.prev
		t.remove(e)
	}
	*e = entry[V]{Owner: owner, key: key}
	t.entries[key] = e
	t.link(e)
	return e
}

func (t *table[V]) link(e *entry[V]) {
	e.prev, e.next = &t.ring, t.ring.next
	e.prev.next, e.next.prev = e, e
}

func (e *entry[V]) unlink() { e.prev.next, e.next.prev = e.next, e.prev }

func (t *table[V]) remove(e *entry[V]) {
	e.unlink()
	delete(t.entries, e.key)
	t.keepIf(e, false)
}

// keepIf notes that an entry has changed, and whether it is now worth having after a restart.
func (t *table[V]) keepIf(e *entry[V], worth bool) {
	if worth || e.kept {
		t.changed[e.key] = struct{}{}
	}
	e.kept = worth
}

func (t *table[V]) forget(owner uint64) {
	for _, e := range t.entries {
		if e.Owner == owner {
			t.remove(e)
		}
	}
}

func (t *table[V]) size() (entries, changed int) { return len(t.entries), len(t.changed) }

func (t *table[V]) checkpoint(records []Record) []Record {
	for key := range t.changed {
		record := Record{Key: t.name + "/" + strconv.FormatUint(key, 36)}
		if e := t.entries[key]; e != nil && e.kept {
			record.Value, _ = json.Marshal(e)
		}
		records = append(records, record)
	}
	clear(t.changed)
	return records
}

func (t *table[V]) restore(name, key string, value json.RawMessage) error {
	if name != t.name {
		return nil
	}
	number, err := strconv.ParseUint(key, 36, 64)
	if err != nil {
		return err
	}
	e := t.at(number, 0)
	e.kept = true
	return json.Unmarshal(value, e)
}
