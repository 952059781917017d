package process_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"
	"testing/fstest"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/process"
)

var files = fstest.MapFS{"trip.yaml": {Data: []byte(`
process: trip
input: {flight: int}
transaction: saga
tasks:
  reserve:
    call: reserve
    undo: release
    returns: {fare: decimal}
  pay:
    when: reserve.done && reserve.output.fare <= 900.00
    set: {paid: =reserve.output.fare}
done: pay.done
`)}}

func Example() {
	ctx := context.Background()
	local, err := hub.StartTemporary(ctx) // in place of a running "synservice serve"
	if err != nil {
		log.Fatal(err)
	}
	defer local.Close()
	nc := must(nats.Connect(local.URL(), nats.MaxReconnects(-1)))
	defer nc.Close()

	type wanted struct{ Flight int }
	reserve := func(_ context.Context, _ *process.Call, w wanted) (map[string]json.Number, error) {
		return map[string]json.Number{"fare": json.Number(fmt.Sprint(w.Flight, ".50"))}, nil
	}
	engine := must(process.Open(ctx, nc, process.Config{
		Party:       "agency",
		Definitions: []*process.Definition{must(process.Load(files, "trip.yaml"))},
		Handlers:    map[string]process.Handler{"reserve": process.Func(reserve)},
	}))
	defer engine.Close()

	cheap := must(engine.Run(ctx, process.Request{Process: "trip", ID: "T-1", Input: []byte(`{"flight": 120}`)}))
	fmt.Printf("%s: %s\n", cheap.State, cheap.Output)
	dear := must(engine.Run(ctx, process.Request{Process: "trip", ID: "T-2", Input: []byte(`{"flight": 900}`)}))
	fmt.Printf("%s: %s\n", dear.State, dear.Awaiting)
	// Output:
	// done: {"paid":120.50}
	// stuck: the gate of pay (reserve.done && reserve.output.fare <= 900.00), and then the gate that ends trip (pay.done)
}

func ExampleLoad() {
	_, err := process.Load(fstest.MapFS{"p.yaml": {Data: []byte(`process: p
tasks:
  ship: {call: ship}
  bill: {when: ship.done && ship.failed, call: bill}
`)}}, "p.yaml")
	fmt.Println(err)
	// Output: p.yaml:4: task bill is unreachable: its gate (ship.done && ship.failed) can never open
}

func ExampleMermaid() {
	chart, _, _ := strings.Cut(process.Mermaid(must(process.Load(files, "trip.yaml")).Tasks()), "classDef") // the colours follow
	fmt.Println(chart)
	// Output:
	// flowchart TD
	//   t0["reserve<br><i>call</i>"]
	//   t1["pay<br><i>set</i>"]
	//   t0 -->|"done if reserve.output.fare #60;= 900.00"| t1
}
