package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// lookAgain is how often a wait also reads the store, in case it missed the announcement while reconnecting.
const lookAgain = 2 * time.Second

// ErrNoResult reports a ref that has no result yet, or none any more.
var ErrNoResult = errors.New("there is no result: it still waits, was never sent, or is past retention")

// Await waits for the final result of a publish, however long ago it came. A result that is not a success is no
// error: look at its Status.
func (c *Client) Await(ctx context.Context, receipt Receipt) (Result, error) {
	// A publish whose id clashes is answered under its sequence, and that answer comes first.
	refs := []Ref{{Agent: receipt.Ref.Agent, Channel: receipt.Ref.Channel, ID: SequenceID(receipt.Seq)}}
	if refs[0] != receipt.Ref {
		refs = append(refs, receipt.Ref)
	}
	announced := make(chan *nats.Msg, 16)
	for _, ref := range refs {
		subscription, err := c.conn.ChanSubscribe(c.prefix.Result(ref), announced)
		if err != nil {
			return Result{}, err
		}
		defer subscription.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	}
	ticker := time.NewTicker(lookAgain)
	defer ticker.Stop()
	for {
		message, err := c.lastOf(ctx, refs)
		if errors.Is(err, nats.ErrConnectionClosed) {
			return Result{}, err
		}
		for waiting := true; waiting; {
			if result, final := answers(message, receipt); final {
				return result, nil
			}
			select {
			case <-ctx.Done():
				return Result{}, ctx.Err()
			case message = <-announced:
			case <-ticker.C:
				waiting = false
			}
		}
	}
}

// lastOf prefers the first ref. It reads that one last, so that it cannot appear unseen in between.
func (c *Client) lastOf(ctx context.Context, refs []Ref) (found *nats.Msg, err error) {
	for i := len(refs) - 1; i >= 0; i-- {
		message, err := c.last(ctx, refs[i])
		if err == nil {
			found = message
		} else if !errors.Is(err, ErrNoResult) {
			return nil, err
		}
	}
	return found, nil
}

func answers(message *nats.Msg, receipt Receipt) (result Result, final bool) {
	if message == nil {
		return result, false
	}
	through, _ := strconv.ParseUint(message.Header.Get(ThroughHeader), 10, 64)
	return result, through >= receipt.Seq && json.Unmarshal(message.Data, &result) == nil && result.Status.Final()
}

// Result reads the latest result of one of the agent's ids, or gives [ErrNoResult]. For a call, the channel is
// [CallChannel].
func (c *Client) Result(ctx context.Context, channel, id string) (result Result, err error) {
	ref, err := ParseRef(Ref{Agent: c.agent, Channel: channel, ID: id}.String())
	if err != nil {
		return result, err
	}
	message, err := c.last(ctx, ref)
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(message.Data, &result)
}

// last uses the direct get by subject: it is all that an agent's own account may ask of the results stream.
func (c *Client) last(ctx context.Context, ref Ref) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, lookAgain)
	defer cancel()
	message, err := c.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"DIRECT.GET."+c.prefix.ResultsStream()+"."+c.prefix.Result(ref), nil)
	if err != nil {
		return nil, fmt.Errorf("reading the result of %s: %w", ref, err)
	}
	switch status := message.Header.Get("Status"); status {
	case "":
		return message, nil
	case "404":
		return nil, ErrNoResult
	default:
		return nil, fmt.Errorf("reading the result of %s: the server answers %s %s", ref, status, message.Header.Get("Description"))
	}
}
