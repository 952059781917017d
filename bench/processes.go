package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing/fstest"
	"time"

	"github.com/synservice/synservice/internal/cli/load"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

const (
	threeTasks = `process: bench
input: {n: int}
tasks:
  first: {call: add}
  second: {when: first.done && first.output.n > 0, call: add}
  third: {when: second.done, call: add}
`
	waitingTask = "{process: bench, tasks: {first: {wait: go, timeout: 24h}, second: {when: first.done, set: woken}}}"
	spreadTask  = "{process: bench, tasks: {all: {pattern: map-reduce, with: {items: =input, batch: 1, map: work, reduce: count}}}}"
)

// withEngine runs an engine in this process, with one definition.
func (h *hub) withEngine(ctx context.Context, source string, handlers map[string]process.Handler, work func(*process.Engine) error) error {
	d, err := process.Load(fstest.MapFS{"bench.yaml": {Data: []byte(source)}}, "bench.yaml")
	if err != nil {
		return err
	}
	nc, _, err := h.Connect("firm")
	if err != nil {
		return err
	}
	defer nc.Close()
	e, err := process.Open(ctx, nc, process.Config{Party: "firm", Definitions: []*process.Definition{d}, Handlers: handlers, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return errors.Join(work(e), e.Close())
}

// onNewEngine takes each measurement on a new hub.
func (l lab) onNewEngine(
	name, source string, handlers map[string]process.Handler, clients int, operation func(*process.Engine) load.Operation,
) *contender {
	return &contender{name: name, measure: func(ctx context.Context) (report load.Report, err error) {
		err = l.withHub(ctx, func(h *hub) error {
			return h.withEngine(ctx, source, handlers, func(e *process.Engine) error {
				report, err = load.Run(ctx, l.plan(clients), load.Each(operation(e)))
				return err
			})
		})
		return report, err
	}}
}

func expect(i *process.Instance, err error, output string) error {
	if err == nil && (i.State != process.Done || string(i.Output) != output) {
		err = fmt.Errorf("%w: %s is %s with %s%s, not done with %s", load.ErrWrong, i.ID, i.State, i.Output, i.Reason, output)
	}
	return err
}

func (l lab) processes(ctx context.Context) error {
	type number struct {
		N uint64 `json:"n"`
	}
	handlers := map[string]process.Handler{"add": process.Func(func(_ context.Context, _ *process.Call, in number) (number, error) { return number{in.N + 1}, nil })}
	run := func(e *process.Engine) load.Operation {
		return func(ctx context.Context, n uint64) error {
			i, err := e.Run(ctx, process.Request{Process: "bench", ID: fmt.Sprint("I-", n), Input: fmt.Appendf(nil, `{"n":%d}`, n)})
			return expect(i, err, fmt.Sprintf(`{"n":%d}`, n+3))
		}
	}
	return l.measureInTurns(ctx, []*contender{
		l.onNewEngine("instances of three tasks, 512 in flight", threeTasks, handlers, 512, run),
		l.onNewEngine("instances of three tasks, one alone", threeTasks, handlers, 1, run),
	})
}

// partner starts the program for the party "firm", and returns once it says that it is ready.
func (h *hub) partner(args ...string) (*exec.Cmd, error) { return h.partnerAt(h.NATS, "firm", args...) }

func (h *hub) partnerAt(server, party string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(h.program("partner"), append(args, "--party", party, "--server", server)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(stderr)
	for lines.Scan() {
		if strings.Contains(lines.Text(), "msg=ready") {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return cmd, nil
		}
	}
	return nil, fmt.Errorf("partner %s: %w", args[0], cmd.Wait())
}

func kill(cmd *exec.Cmd) { _, _ = cmd.Process.Kill(), cmd.Wait() } // the error would only report the signal

// waiting leaves many instances waiting, measures the memory of "partner serve", and then wakes some.
func (h *hub) waiting(ctx context.Context) error {
	n := h.scaled(100_000)
	serve, err := h.partner("serve", "--dir", h.data+"-firm")
	if err != nil {
		return err
	}
	defer func() { kill(serve) }()
	if err := h.withEngine(ctx, waitingTask, nil, func(*process.Engine) error { return nil }); err != nil {
		return err
	}
	if err := h.reportIdle("partner serve with the process and no instance, idle", serve.Process.Pid); err != nil {
		return err
	}
	if err := h.withEngine(ctx, waitingTask, nil, func(e *process.Engine) error {
		report, err := load.Run(ctx, counted(512, n), load.Each(func(ctx context.Context, n uint64) error {
			_, err := e.Start(ctx, process.Request{Process: "bench", ID: fmt.Sprint("I-", n)})
			return err
		}))
		fmt.Printf("%d instances started in %.1f s\n", n, report.Seconds)
		return err
	}); err != nil {
		return err
	}
	usage, err := usageOf(serve.Process.Pid)
	fmt.Printf("partner serve, which stepped them: at most %.0f MB\n", usage.peak)
	if err := errors.Join(err, h.reportIdle("the same, idle", serve.Process.Pid)); err != nil {
		return err
	}
	kill(serve)
	began := time.Now()
	again, err := h.partner("serve", "--dir", h.data+"-firm")
	if err != nil {
		return err
	}
	serve = again
	fmt.Printf("killed, it is ready again after %.2f s\n", time.Since(began).Seconds())
	return h.withEngine(ctx, waitingTask, nil, func(e *process.Engine) error {
		_, err := failIfWrong(load.Run(ctx, counted(16, min(n, 1000)), load.Each(func(ctx context.Context, n uint64) error {
			ref := process.Ref{Process: "bench", ID: fmt.Sprint("I-", n)}
			if err := e.Post(ctx, process.Event{Type: "go", Key: ref.ID}); err != nil {
				return err
			}
			i, err := e.Wait(ctx, ref)
			return expect(i, err, `"woken"`)
		})))
		return err
	})
}

func order(n uint64) (object.Ref, []byte) {
	return object.Ref{Type: "order", ID: fmt.Sprint("PO-", n)}, fmt.Appendf(nil, `{"number":%d,"item":"bearing","quantity":120,"price":4.10,"state":"open"}`, n)
}

func (l lab) objects(ctx context.Context) error {
	publish := func(e *process.Engine) load.Operation {
		return func(ctx context.Context, n uint64) error {
			ref, value := order(n)
			t := e.Objects().Transaction(ref.ID)
			if err := errors.Join(t.Put(ctx, ref, value), t.Publish(ctx)); err != nil || n%16 != 0 {
				return err
			}
			return read(ctx, e.Objects(), n)
		}
	}
	c := l.onNewEngine("transactions of one put and a publish, 512 in flight", waitingTask, nil, 512, publish)
	if err := l.measureInTurns(ctx, []*contender{c}); err != nil {
		return err
	}
	for _, count := range []int{l.scaled(10_000), l.scaled(1_000_000)} {
		if err := l.withHub(ctx, func(h *hub) error {
			if err := h.reads(ctx, count); err != nil {
				return err
			}
			return h.oneShots(ctx, count)
		}); err != nil {
			return err
		}
	}
	return nil
}

func read(ctx context.Context, store *object.Store, n uint64) error {
	ref, want := order(n)
	o, err := store.Get(ctx, ref)
	if err == nil && string(o.Value) != string(want) {
		err = fmt.Errorf("%w: %s is %s", load.ErrWrong, ref, o.Value)
	}
	return err
}

func (h *hub) reads(ctx context.Context, count int) error {
	return h.withEngine(ctx, waitingTask, nil, func(e *process.Engine) error {
		if _, err := load.Run(ctx, counted(1024, count), load.Each(func(ctx context.Context, n uint64) error {
			ref, value := order(n)
			return e.Objects().Put(ctx, ref, value)
		})); err != nil {
			return err
		}
		reading := func(clients int) *contender {
			return &contender{name: fmt.Sprintf("random reads among %d objects, %d in flight", count, clients), measure: func(ctx context.Context) (load.Report, error) {
				return load.Run(ctx, h.plan(clients), load.Each(func(ctx context.Context, _ uint64) error {
					return read(ctx, e.Objects(), 1+rand.Uint64N(uint64(count)))
				}))
			}}
		}
		usage, err := usageOf(os.Getpid())
		fmt.Printf("with %d objects, this process has %.0f MB\n", count, usage.resident)
		return errors.Join(err, h.measureInTurns(ctx, []*contender{reading(1), reading(64)}))
	})
}

// workers gives the speed-up of one map-reduce with more "partner worker" processes.
func (l lab) workers(ctx context.Context) error {
	for _, work := range []struct {
		what, command string
		items         int
		workers       []int
	}{
		{"tasks that wait for 1 s", fmt.Sprint("sleep ", min(10*l.size, 1), "; cat"), l.scaled(48), []int{1, 2, 4, 8}},
		{"tasks that compute", fmt.Sprintf("awk 'BEGIN { for (i = 0; i < %d; i++) x += i }'; cat", l.scaled(20_000_000)), l.scaled(16), []int{1, 2}},
	} {
		var alone float64
		for _, workers := range work.workers {
			var times []float64
			for range min(l.rounds, 3) {
				if err := l.withHub(ctx, func(h *hub) error {
					seconds, err := h.mapReduce(ctx, work.command, work.items, workers)
					times = append(times, seconds)
					return err
				}); err != nil {
					return err
				}
			}
			alone = cmp.Or(alone, median(times))
			fmt.Printf("%d %s, %d workers: %.2f s, speed-up %.2f\n", work.items, work.what, workers, median(times), alone/median(times))
		}
	}
	return nil
}

func (h *hub) mapReduce(ctx context.Context, command string, items, workers int) (seconds float64, err error) {
	count := process.Func(func(_ context.Context, _ *process.Call, parts [][]int) (int, error) {
		return len(slices.Concat(parts...)), nil
	})
	err = h.withEngine(ctx, spreadTask, map[string]process.Handler{"count": count}, func(e *process.Engine) error {
		for range workers {
			worker, err := h.partner("worker", "--handler", "work="+command)
			if err != nil {
				return err
			}
			defer kill(worker)
		}
		began := time.Now()
		i, err := e.Run(ctx, process.Request{Process: "bench", ID: "all", Input: []byte("[0" + strings.Repeat(",0", items-1) + "]")})
		seconds = time.Since(began).Seconds()
		return expect(i, err, fmt.Sprint(items))
	})
	return seconds, err
}
