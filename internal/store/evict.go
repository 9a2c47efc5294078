package store

import (
	"context"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// A stream that is full drops its oldest entries, whoever owns them. Evict acts before that, at crowded.
const crowded = 0.8

// Evict makes room in the results, dead letters and events, where one is nearly full, by dropping the older half
// of what its biggest user has there. So a flood costs only the agent or webhook that made it.
func (s *Store) Evict(ctx context.Context) error {
	for _, stream := range []*Stream{s.Results, s.Dead, s.Events} {
		info, err := stream.Info(ctx)
		if err != nil {
			return err
		}
		byBytes := info.Config.MaxBytes > 0 && float64(info.State.Bytes) > crowded*float64(info.Config.MaxBytes)
		if byBytes || float64(info.State.Msgs) > crowded*MaxKept {
			if err := stream.evict(ctx, info.State, byBytes); err != nil {
				return err
			}
		}
	}
	return nil
}

// share is one owner's use of a stream, by slices of its sequence range.
type share struct {
	total  uint64
	slices [64]uint64
}

func (s *Stream) evict(ctx context.Context, state jetstream.StreamState, byBytes bool) error {
	const entryOverhead = 200
	shares := map[string]*share{}
	width := (state.LastSeq-state.FirstSeq)/uint64(len(share{}.slices)) + 1
	err := s.Scan(ctx, Range{From: state.FirstSeq, HeadersOnly: true}, func(entry Entry) error {
		if entry.Seq > state.LastSeq {
			return ErrStop
		}
		owner, cost := ownerFilter(entry.Subject), uint64(1)
		if byBytes {
			cost = entry.Size() + entryOverhead
		}
		if shares[owner] == nil {
			shares[owner] = &share{}
		}
		shares[owner].total += cost
		shares[owner].slices[(entry.Seq-state.FirstSeq)/width] += cost
		return nil
	})
	if err != nil || len(shares) == 0 {
		return err
	}
	owner, biggest := "", &share{}
	for candidate, share := range shares {
		if share.total > biggest.total {
			owner, biggest = candidate, share
		}
	}
	before, dropped := state.FirstSeq, uint64(0)
	for _, cost := range biggest.slices {
		before += width
		if dropped += cost; dropped >= biggest.total/2 {
			break
		}
	}
	s.store.log.Warn("a store is nearly full; dropping the oldest entries of its biggest user", "stream", s.name, "subjects", owner)
	return s.PurgeBefore(ctx, owner, min(before, state.LastSeq+1))
}

// ownerFilter matches the subjects that share this one's third token, which names an agent or webhook.
func ownerFilter(subject string) string {
	tokens := strings.SplitN(subject, ".", 4)
	if len(tokens) == 4 {
		tokens[3] = ">"
	}
	return strings.Join(tokens, ".")
}
