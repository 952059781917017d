package calls

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/synservice/synservice/internal/workflow/engine"
)

func TestOneCounterpartNeverGetsTheLastSlotOfTheWorkers(t *testing.T) {
	f, handlers := newFixture(t), []string{"work"}
	inbox := must(f.pool.acquire(f.ctx, handlers, "slow"))
	impatient, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
	defer cancel()
	if _, err := f.pool.acquire(impatient, handlers, "slow"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("its second call gave %v", err)
	}
	must(f.pool.acquire(f.ctx, handlers, "other"))
	f.pool.release(inbox, "slow")
	must(f.pool.acquire(f.ctx, handlers, "slow"))
}

func TestAnInputThatItsHandlerHasDroppedTakesNoMemory(t *testing.T) {
	handlers := Handlers{
		"make": func(context.Context, engine.Call) ([]byte, error) {
			return []byte(`"` + strings.Repeat("x", 1<<20) + `"`), nil
		},
		"drop": func(_ context.Context, call engine.Call) ([]byte, error) {
			input := weak.Make(&call.Input[0])
			for range 3 { // a pooled buffer lasts for two collections
				runtime.GC()
			}
			return fmt.Append(nil, input.Value() == nil), nil
		},
	}
	answer := handlers.Run(t.Context(), Values{}, Chain{Handlers: []string{"make", "drop"}}, 0)
	if string(answer.Output) != "true" {
		t.Errorf("the input is still in memory: %+v", answer)
	}
}
