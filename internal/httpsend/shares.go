package httpsend

import (
	"errors"
	"io"
	"sync"
)

// limit bounds what one agent may hold, and all together.
type limit struct{ each, all int64 }

var (
	// maxWaits counts requests that wait for a result. Further ones are answered as if their time had passed.
	maxWaits = limit{each: 2_000, all: 10_000}
	// maxUploads counts the bytes of messages that are not stored yet.
	maxUploads = limit{each: 128 << 20, all: 512 << 20}
)

// shares counts what each agent holds of something. The zero value is empty.
type shares struct {
	mu      sync.Mutex
	all     int64
	byAgent map[string]int64
}

// take reports false, and takes nothing, if there is no room.
func (s *shares) take(agent string, amount int64, most limit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byAgent[agent]+amount > most.each || s.all+amount > most.all {
		return false
	}
	if s.byAgent == nil {
		s.byAgent = map[string]int64{}
	}
	s.all += amount
	s.byAgent[agent] += amount
	return true
}

func (s *shares) give(agent string, amount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all -= amount; s.byAgent[agent] == amount {
		delete(s.byAgent, agent)
	} else {
		s.byAgent[agent] -= amount
	}
}

// upload charges a body to its agent as it arrives, so that a slow sender holds only what it has sent.
type upload struct {
	io.ReadCloser
	shares  *shares
	agent   string
	held    int64
	refused bool
}

func (u *upload) Read(into []byte) (int, error) {
	read, err := u.ReadCloser.Read(into)
	if read > 0 && !u.shares.take(u.agent, int64(read), maxUploads) {
		u.refused = true
		return 0, errors.New("no room for the body")
	}
	u.held += int64(read)
	return read, err
}

func (u *upload) release() {
	if u.held > 0 {
		u.shares.give(u.agent, u.held)
	}
}
