package queues_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/queues"
	"github.com/synservice/synservice/queues/machine"
)

// seats gives each seat to the first who asks. Input can be repeated, so a repeat must change nothing.
type seats struct{}

func (seats) Step(tx *machine.Tx, in machine.Input) {
	var request struct{ Seat, Guest string }
	if json.Unmarshal(in.Data, &request) != nil {
		return
	}
	key := machine.Key{Group: request.Seat}
	if _, taken := tx.Get(key); !taken {
		tx.Put(key, machine.Entry{Value: []byte(request.Guest), Closed: true})
	}
}

func (seats) Expire(*machine.Tx, machine.Key) {} // no entry has a Due

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	server, err := hub.StartTemporary(ctx) // any NATS server with JetStream will do
	check(err)
	defer server.Close()
	nc, err := nats.Connect(server.URL())
	check(err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	check(err)

	queue := queues.Queue{Name: "seats", Subjects: []string{"seats.book"}}
	runner, err := queues.Open(ctx, js, queues.Config{Queue: queue, Machine: seats{}})
	check(err)
	ended := make(chan error)
	go func() { ended <- runner.Run(ctx) }()

	writer := queues.NewWriter(js, "seats.book")
	for _, request := range []string{`{"Seat": "7A", "Guest": "Ada"}`, `{"Seat": "7A", "Guest": "Bob"}`} {
		at, err := writer.Append(ctx, []byte(request))
		check(err)
		check(runner.Reach(ctx, at.Sequence))
	}
	stop()
	check(<-ended)

	// The state outlives the runner.
	reader, err := queues.Read(context.Background(), js, queue)
	check(err)
	seat, _, err := reader.State().Get(machine.Key{Group: "7A"})
	check(err)
	fmt.Printf("7A belongs to %s\n", seat.Value)
	// Output: 7A belongs to Ada
}
