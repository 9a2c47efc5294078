package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

const (
	// MaxBatch bounds one [Stream.Append], well inside what the server queues for a stream.
	MaxBatch = 500
	// MaxBatchBytes bounds its size likewise.
	MaxBatchBytes = 16 << 20

	// minAtomicBatch is where staging a batch starts to cost less than syncing each message.
	minAtomicBatch = 10
)

// Stream adds to a JetStream stream the reads and writes that the dispatcher needs.
type Stream struct {
	jetstream.Stream
	name  string
	store *Store
}

// Entry is one stored message.
type Entry struct {
	Subject string
	Seq     uint64
	Time    time.Time
	Header  nats.Header
	Data    []byte
}

// Number reads a header that holds a number, or 0.
func (e Entry) Number(header string) uint64 {
	number, _ := strconv.ParseUint(e.Header.Get(header), 10, 64)
	return number
}

// Last reads the newest entry whose subject matches. Like [Stream.At] it asks the stream's leader, so that
// "not found" is never a replica's lag.
func (s *Stream) Last(ctx context.Context, subject string) (entry Entry, found bool, err error) {
	return s.get(ctx, getRequest{LastFor: subject})
}

// At reads the entry with a sequence.
func (s *Stream) At(ctx context.Context, seq uint64) (entry Entry, found bool, err error) {
	return s.get(ctx, getRequest{Seq: seq})
}

// Next reads the first entry from a sequence on whose subject matches.
func (s *Stream) Next(ctx context.Context, subject string, from uint64) (entry Entry, found bool, err error) {
	return s.get(ctx, getRequest{Seq: from, NextFor: subject})
}

type getRequest struct {
	NextFor string `json:"next_by_subj,omitempty"`
	Seq     uint64 `json:"seq,omitempty"`
	LastFor string `json:"last_by_subj,omitempty"`
}

func (s *Stream) get(ctx context.Context, request getRequest) (Entry, bool, error) {
	body, _ := json.Marshal(request)
	reply, err := s.store.Conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+s.name, body)
	if err != nil {
		return Entry{}, false, err
	}
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject    string
			Seq        uint64
			Time       time.Time
			Hdrs, Data []byte
		}
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return Entry{}, false, err
	}
	if answer.Error != nil {
		if answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound {
			return Entry{}, false, nil
		}
		return Entry{}, false, answer.Error
	}
	m := answer.Message
	header, _ := nats.DecodeHeadersMsg(m.Hdrs) // no headers, or an agent's broken ones, are none
	return Entry{Subject: m.Subject, Seq: m.Seq, Time: m.Time, Header: header, Data: m.Data}, true, nil
}

// State asks the stream's leader for its state, waiting for NATS if it must.
func (s *Stream) State(ctx context.Context) (state jetstream.StreamState, err error) {
	err = s.store.Retry(ctx, "reading the state of "+s.name, func(ctx context.Context) error {
		info, err := s.Info(ctx)
		if err != nil {
			return err
		}
		if info.Cluster != nil && info.Cluster.Leader == "" { // then a replica has answered
			return errLeaderless
		}
		state = info.State
		return nil
	})
	return state, err
}

var errLeaderless = errors.New("the stream has no leader")

// Body reads an entry's data from any replica that has it, which is cheaper than [Stream.At].
func (s *Stream) Body(ctx context.Context, seq uint64) (data []byte, found bool, err error) {
	if message, err := s.GetMsg(ctx, seq); err == nil {
		return message.Data, true, nil
	}
	entry, found, err := s.At(ctx, seq)
	return entry.Data, found, err
}

// Append writes up to [MaxBatch] messages in order and returns the last one's sequence. Only that one is
// acknowledged: unless the batch is atomic, the caller must check by the sequence that none was refused.
// On a server that syncs every write, the batch is atomic and costs one sync.
func (s *Stream) Append(ctx context.Context, messages []*nats.Msg) (last uint64, atomic bool, err error) {
	atomic = s.store.synced && len(messages) >= minAtomicBatch
	var batch string
	if atomic {
		batch = nuid.Next()
	}
	for i, message := range messages {
		if atomic {
			header := nats.Header{"Nats-Batch-Id": {batch}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}
			if i == len(messages)-1 {
				header["Nats-Batch-Commit"] = []string{"1"}
			}
			for name, values := range message.Header {
				header[name] = values
			}
			message = &nats.Msg{Subject: message.Subject, Header: header, Data: message.Data}
		}
		if i < len(messages)-1 {
			if err := s.store.Conn.PublishMsg(message); err != nil {
				return 0, false, err
			}
			continue
		}
		ack, err := s.store.JetStream.PublishMsg(ctx, message)
		if err != nil {
			return 0, false, err
		}
		last = ack.Sequence
	}
	return last, atomic || len(messages) == 1, nil
}

// Delete removes one entry. One that is already gone is no error.
func (s *Stream) Delete(ctx context.Context, seq uint64) error {
	err := s.DeleteMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		if _, found, lookup := s.At(ctx, seq); lookup == nil && !found {
			return nil
		}
	}
	return err
}

// PurgeBefore removes the entries below seq whose subject matches; "" matches all.
func (s *Stream) PurgeBefore(ctx context.Context, subject string, seq uint64) error {
	if seq <= 1 { // to the server, 0 means everything
		return nil
	}
	// A purge writes too, and nats-server 2.15 deadlocks if that fails: its file store takes a lock that it holds.
	if s.store.noRoom != nil && s.store.noRoom() {
		return ErrDiskFull
	}
	return s.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(seq))
}

func (s *Stream) longestSubject(ctx context.Context) (int64, error) {
	info, err := s.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return 0, err
	}
	var longest uint64
	for _, count := range info.State.Subjects {
		longest = max(longest, count)
	}
	return int64(longest), nil
}
