package main

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	bareStream  = "BARE"
	bareWorkers = 64
)

// bareLoop is the least that moves messages from JetStream to HTTP: consume, POST, acknowledge.
func bareLoop(args []string) error {
	js := must(jetstream.New(must(nats.Connect(args[0]))))
	consumer := must(js.CreateOrUpdateConsumer(context.Background(), bareStream, jetstream.ConsumerConfig{Durable: "loop"}))
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: bareWorkers}}
	work := make(chan jetstream.Msg)
	for range bareWorkers {
		go func() {
			for message := range work {
				request := must(http.NewRequest(http.MethodPost, args[1], bytes.NewReader(message.Data())))
				request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer xoxb-bench"}}
				response := must(web.Do(request))
				must(io.Copy(io.Discard, response.Body))
				check(response.Body.Close())
				check(message.Ack())
			}
		}()
	}
	<-must(consumer.Consume(func(message jetstream.Msg) { work <- message })).Closed()
	return nil
}
