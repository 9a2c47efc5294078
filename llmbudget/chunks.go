package llmbudget

import (
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/llmbudget/dialect"
)

// chunks publishes a stored call's streamed answer.
type chunks struct {
	store   *store.Store
	ticket  *ledger.Ticket
	message nats.Msg
	sent    int
}

// Begin implements [Sink].
func (c *chunks) Begin(provider string, attempts int) {
	ref := c.ticket.Ref()
	c.message = nats.Msg{Subject: c.store.Prefix.Chunk(ref.Agent, ref.ID), Header: nats.Header{
		client.SeqHeader:      {strconv.FormatUint(c.ticket.Seq, 10)},
		client.ProviderHeader: {provider},
		client.AttemptsHeader: {strconv.Itoa(attempts)},
	}}
}

// Send implements [Sink]. A chunk that cannot be published leaves a gap, and the result has the whole answer.
func (c *chunks) Send(event dialect.Event) error {
	if event.Done() {
		return nil // every chunk is JSON, and the result marks the end
	}
	header := c.message.Header
	header.Set(client.IndexHeader, strconv.Itoa(c.sent))
	if header.Del(client.EventHeader); event.Name != "" {
		header.Set(client.EventHeader, event.Name)
	}
	c.message.Data = event.Data
	_ = c.store.Conn.PublishMsg(&c.message)
	c.message.Data = nil
	c.sent++
	header.Del(client.ProviderHeader)
	header.Del(client.AttemptsHeader)
	return nil
}
