package router

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/ledger"
)

// alias says that an address is another name of a chat, or, if Moved, its former address.
type alias struct {
	Account string `json:"account"`
	From    string `json:"from"`
	To      string `json:"to"`
	Moved   bool   `json:"moved,omitempty"`
}

const (
	// maxHops bounds a chain of aliases: a name, for a group, that became a supergroup.
	maxHops = 4
	// nameLifetime is how long a successor trusts what a name stood for. A move is kept for good.
	nameLifetime = 30 * 24 * time.Hour
)

func (a *account) resolve(address string, follow func(alias) bool) string {
	for range maxHops {
		found, known := a.aliases[address]
		if !known || !follow(found) {
			break
		}
		address = found.To
	}
	return address
}

// laneKey is the same for all addresses of one chat.
func (a *account) laneKey(address string) string {
	return a.resolve(address, func(alias) bool { return true })
}

// currentAddress is where to send what is addressed so.
func (a *account) currentAddress(address string) string {
	return a.resolve(address, func(found alias) bool { return found.Moved })
}

// sameChat reports whether message ids from one address are valid at the other.
func (a *account) sameChat(one, other string) bool {
	byName := func(found alias) bool { return !found.Moved }
	return a.resolve(one, byName) == a.resolve(other, byName)
}

// move learns the platform's own id of the flight's chat, and from then on one lane serves both addresses.
func (f *flight) move(now time.Time, chat string, moved bool) {
	r, a, from := f.router, f.lane.account, f.lane
	learned := alias{Account: a.id, From: f.address, To: chat, Moved: moved}
	if a.aliases[f.address] == learned || chat == "" || !moved && len(a.aliases) >= r.config.Queue.MaxLanes {
		return
	}
	a.aliases[f.address] = learned
	key := aliasPrefix + a.id + "/" + f.address
	if moved {
		r.options.Log.Warn("a chat has moved; its messages follow, but update the config", "channel", f.channel.Name, "from", f.address, "to", chat)
		f.changes = append(f.changes, ledger.Put(key, learned))
	} else {
		f.changes = append(f.changes, ledger.PutUntil(key, learned, now.Add(nameLifetime)))
	}
	if from.to != f.address && !moved { // a name that now stands for another chat takes nothing along
		return
	}
	target := a.lane(now, chat)
	if target == from {
		return
	}
	for _, name := range from.channels {
		target.use(now, r.channels[name])
	}
	target.inherit(now, from)
	target.adopt(from.queued())
	target.items, from.mergedInto = target.items+from.items, target
	from.close()
}

// inherit counts another lane's requests, and obeys the wait that it was given.
func (l *lane) inherit(now time.Time, from *lane) {
	l.pace.merge(now, &from.pace)
	if from.limited && from.notBefore.After(latest(now, l.notBefore)) {
		l.notBefore, l.limited = from.notBefore, true
		l.account.router.ledger.Commit(storePark(parking{Account: l.account.id, To: l.to, Until: l.notBefore}))
	}
}
