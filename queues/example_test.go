package queues_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/queues"
)

// seats holds each seat for the first who asks, until it is paid for or an hour has passed.
// Input can be repeated, so a repeat must change nothing.
type seats struct{}

func (seats) Step(tx *queues.Tx, _ string, data []byte) {
	var request struct {
		Seat, Guest string
		Paid        bool
	}
	if json.Unmarshal(data, &request) != nil {
		return
	}
	key := queues.Key{Group: "seats", Name: request.Seat}
	switch seat, taken := tx.Get(key); {
	case !taken && !request.Paid:
		tx.Put(key, queues.Entry{Value: []byte(request.Guest), Due: tx.Now().Add(time.Hour), Work: queues.Work{Kind: "charge", ID: request.Guest}})
	case request.Paid && seat.Work.ID == request.Guest:
		tx.Put(key, queues.Entry{Value: seat.Value, Closed: true})
	}
}

func (seats) Expire(tx *queues.Tx, key queues.Key) {
	tx.Delete(key)
	tx.Announce("seats.free", []byte(key.Name))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	ctx := context.Background()
	server := must(hub.StartTemporary(ctx)) // any NATS server with JetStream will do
	defer server.Close()
	nc := must(nats.Connect(server.URL(), nats.MaxReconnects(-1)))
	defer nc.Close()

	config := queues.Config{Name: "seats", Subjects: []string{"seats.book"}, Machine: seats{}}
	runner := must(queues.Open(ctx, nc, config))
	must(0, runner.Append(ctx, []byte(`{"Seat": "7A", "Guest": "first"}`)))
	must(nc.Request("seats.book", []byte(`{"Seat": "7A", "Guest": "second"}`), time.Minute))
	fmt.Printf("held for the %s\n", must(runner.Group(ctx, "seats"))["7A"].Value)
	must(0, runner.Close())

	// The state outlives the runner, and the work has waited for one that takes it.
	config.Kinds, config.Work = []string{"charge"}, func(_ context.Context, key queues.Key, seat queues.Entry) ([]byte, error) {
		return fmt.Appendf(nil, `{"Seat": %q, "Guest": %q, "Paid": true}`, key.Name, seat.Value), nil
	}
	runner = must(queues.Open(ctx, nc, config))
	defer runner.Close()
	key := queues.Key{Group: "seats", Name: "7A"}
	must(runner.Await(ctx, key, func(seat queues.Entry) bool { return seat.Closed }))
	seat, _, err := runner.Get(ctx, key)
	fmt.Printf("sold to the %s\n", must(seat, err).Value)
	// Output:
	// held for the first
	// sold to the first
}

func ExampleMemory() {
	memory, noon := queues.NewMemory(seats{}), time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	must(memory.Append(noon, "seats.book", []byte(`{"Seat": "7A", "Guest": "first"}`)))
	for _, m := range must(memory.Tick(noon.Add(time.Hour))) {
		fmt.Printf("%s: %s\n", m.Subject, m.Data)
	}
	_, taken := memory.Get(queues.Key{Group: "seats", Name: "7A"})
	fmt.Println("taken:", taken)
	// Output:
	// seats.free: 7A
	// taken: false
}
