package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
)

func ExampleClient_Call() {
	conn, err := nats.Connect(nats.DefaultURL)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	agent, _ := client.New(conn, "triage")

	// With an ID, calling again after a crash returns the first answer and is not charged twice.
	result, err := agent.Call(context.Background(), client.Call{
		Envelope: client.Envelope{ID: "summary-41"},
		Request:  []byte(`{"messages": [{"role": "user", "content": "Why did build 41 fail?"}]}`),
	})
	switch {
	case err != nil:
		fmt.Println(err)
	case !result.Status.Succeeded():
		fmt.Println(result.Status, result.Error)
	default:
		fmt.Printf("%s answered: %s\n", result.Provider, result.Response)
	}
}

func ExampleClient_Stream() {
	conn, err := nats.Connect(nats.DefaultURL)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	agent, _ := client.New(conn, "triage")

	call := client.Call{
		API:     client.APIMessages,
		Request: []byte(`{"stream": true, "max_tokens": 500, "messages": [{"role": "user", "content": "Hello"}]}`),
	}
	result, err := agent.Stream(context.Background(), call, func(chunk client.Chunk) error {
		fmt.Printf("%s: %s\n", chunk.Event, chunk.Data)
		return nil
	})
	fmt.Println(result.Status, err)
}
