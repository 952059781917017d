package queues_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/queues"
	"github.com/synservice/synservice/syntest"
)

type idle struct{}

func (idle) Step(*queues.Tx, string, []byte) {}
func (idle) Expire(*queues.Tx, queues.Key)   {}

func TestOpenRefusesAConfigThatCannotWork(t *testing.T) {
	nc := syntest.NewHub(t).Connect()
	for _, c := range []struct {
		config queues.Config
		want   string
	}{
		{queues.Config{Machine: idle{}}, "Name"},
		{queues.Config{Name: "stock.eu", Machine: idle{}}, "Name"},
		{queues.Config{Name: "my stock", Machine: idle{}}, "Name"},
		{queues.Config{Name: "stock"}, "Machine"},
		{queues.Config{Name: "stock", Machine: idle{}, Kinds: []string{"ship"}}, "Work"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		r, err := queues.Open(ctx, nc, c.config)
		cancel()
		if err == nil {
			_ = r.Close()
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gives %v, want an error about %s", c.config, err, c.want)
		}
	}
}
