package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
)

func ExampleClient_Triggers() {
	conn, err := nats.Connect(nats.DefaultURL)
	if err != nil {
		log.Fatal(err)
	}
	triage, err := client.New(conn, "triage")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(triage.Triggers(context.Background(), func(ctx context.Context, trigger client.Trigger) error {
		_, err := triage.Send(ctx, "ops", client.Message{
			// The id makes a second try harmless; the cause lets the loop guard follow the chain.
			Envelope: client.Envelope{ID: client.ID(trigger.Ref), Cause: trigger.Ref},
			Text:     fmt.Sprintf("Looking into %d events of %s", trigger.Count, trigger.Group),
			Format:   client.FormatPlain,
		})
		return err
	}))
}
