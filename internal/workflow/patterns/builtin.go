package patterns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// maxParts keeps the references to all parts inside one value.
	maxParts = 256
	// partsPerSlot evens out parts that take different times.
	partsPerSlot = 4
	// inlineParts is the size up to which the parts themselves go through the engine.
	inlineParts = 16 << 10
	// defaultTimeout is how long a gateway has for one part of a map-reduce.
	defaultTimeout = 10 * time.Minute
	// A batch that goes from one worker to the next costs about a hop, and its bytes at this rate.
	hopTime        = 10 * time.Millisecond
	bytesPerSecond = 20 << 20

	// JoinHandler is the built-in handler that makes one list of several.
	JoinHandler = "syn.join"
)

func optional(t *expr.Type, fields map[string]*expr.Type) *expr.Type {
	for name, field := range fields {
		t.Fields[name] = expr.Field{Type: field, Optional: true}
	}
	return t
}

var builtins = map[string]*Pattern{
	"map-reduce": {
		Name:  "map-reduce",
		About: "Splits items into parts, by the workers and gateways that are there. Pattern map gets each part as a list, and pattern reduce the list of their outputs.",
		Input: optional(expr.ObjectOf(map[string]*expr.Type{"items": expr.ListOf(nil), "map": expr.String, "reduce": expr.String}), map[string]*expr.Type{"batch": expr.Int}),
	},
	"pipeline": {
		Name:  "pipeline",
		About: "Streams items in batches through the patterns in stages, each of which gets a list and gives a list. Only a few batches are under way at a time.",
		Input: optional(expr.ObjectOf(map[string]*expr.Type{"items": expr.ListOf(nil), "stages": expr.ListOf(expr.String)}),
			map[string]*expr.Type{"batch": expr.Int, "placement": expr.String}),
		Returns: expr.ListOf(nil),
	},
}

type parameters struct {
	Items     []engine.Data `json:"items"`
	Batch     int           `json:"batch"`
	Map       string        `json:"map"`
	Reduce    string        `json:"reduce"`
	Stages    []string      `json:"stages"`
	Placement string        `json:"placement"`
}

// expand writes the definition that a built-in pattern is for these resources, and splits the items for it.
func (c *Chooser) expand(ctx context.Context, name string, input engine.Data) (answer engine.Answer, err error) {
	var p parameters
	if json.Unmarshal(input, &p, json.RejectUnknownMembers(true)) != nil || p.Items == nil || p.Batch < 0 || (name == "pipeline") != (p.Map+p.Reduce == "") {
		return answer, mismatch("pattern "+name, fmt.Errorf("its input must be %s", builtins[name].Input))
	}
	build := c.mapReduce
	if name == "pipeline" {
		build = c.pipeline
	}
	source, parts, detail, err := build(ctx, p)
	if err != nil {
		return answer, err
	}
	d, err := define(fmt.Sprintf("process: %s\ntasks:\n%s", name, source))
	if err != nil {
		return answer, &Misfit{Reason: err.Error()}
	}
	answer.Choice, answer.Files = &engine.Choice{Pattern: name, Implementation: "built-in", Detail: detail}, d.Files
	answer.Output, err = json.Marshal(parts)
	return answer, err
}

// part finds what can run one of a built-in pattern's parameters, whose input is a list.
func (c *Chooser) part(role, written string, given *expr.Type) (*fit, error) {
	name, err := plan.ParseName(written)
	if err != nil || builtins[name] != nil {
		return nil, &Misfit{Reason: fmt.Sprintf("%s must name a pattern or a handler that takes a list, not %.70q", role, written)}
	}
	f, err := c.fit(name, trail{})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(f.general.Input.Accepts("its input", given), f.general.Input.Accepts("its input", expr.ListOf(nil))); err != nil {
		return nil, mismatch(role+" "+name, err)
	}
	return f, nil
}

// width is the most calls that an implementation can have running.
func (c *Chooser) width(f *fit) int {
	width := 1
	for _, handler := range f.handlers {
		width = max(width, c.Slots(handler))
	}
	return width
}

// task is a task that runs f. One that only calls a handler needs no choice of its own.
func (f *fit) task() string {
	if call := f.call(); call != nil {
		return fmt.Sprintf(`call: ["%s"]`, strings.Join(call, `", "`))
	}
	return fmt.Sprintf("pattern: %q", f.general.Name)
}

func (f *fit) call() []string {
	if t := f.Definition.Root.Tasks[0]; t.Kind == plan.Call && t.With == nil && t.Timeout == nil && t.Retries == 0 && !f.readsInput() {
		return t.Handlers
	}
	return nil
}

// split makes about so many lists of the items, in order. They go by reference unless all are small.
func (c *Chooser) split(ctx context.Context, p parameters, about int) (parts []engine.Data, err error) {
	if p.Batch > 0 {
		about = (len(p.Items) + p.Batch - 1) / p.Batch
	}
	if p.Batch > 0 && about > maxParts {
		return nil, &Misfit{Reason: fmt.Sprintf("a batch of %d makes %d parts of %d items, and the limit is %d", p.Batch, about, len(p.Items), maxParts)}
	}
	n, size := min(about, len(p.Items), maxParts), 0
	for i := range n {
		part, _ := json.Marshal(p.Items[i*len(p.Items)/n : (i+1)*len(p.Items)/n]) // they were read as JSON
		parts, size = append(parts, part), size+len(part)
	}
	// Stored side by side, they share the disk's syncs.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := 0; i < n && size > inlineParts; i++ {
		group.Go(func() (err error) {
			parts[i], err = c.Values.Shrink(ctx, parts[i], inlineParts/maxParts)
			return err
		})
	}
	return parts, group.Wait()
}

type placed struct {
	Gateway agreement.Party `json:"gateway"`
	Timeout string          `json:"timeout"`
	Items   engine.Data     `json:"items"`
}

func (c *Chooser) mapReduce(ctx context.Context, p parameters) (source string, parts []engine.Data, detail string, err error) {
	name := strings.ToLower(strings.TrimSpace(p.Map))
	places := c.gatewaysFor(name)
	mapper, err := c.part("map", p.Map, nil)
	here, slots := "", 1
	var mapped *expr.Type
	if misfit, ok := errors.AsType[*Misfit](err); err != nil && (!ok || !misfit.Absent || len(places) == 0) {
		return "", nil, "", err
	} else if err == nil {
		here, slots, mapped, places = mapper.task(), c.width(mapper), mapper.general.Returns, slices.Insert(places, 0, "")
	}
	reducer, err := c.part("reduce", p.Reduce, expr.ListOf(mapped))
	if err != nil {
		return "", nil, "", err
	}
	// Another gateway is taken to be as wide as this one.
	if parts, err = c.split(ctx, p, partsPerSlot*slots*len(places)); err != nil {
		return "", nil, "", err
	}
	detail = fmt.Sprintf("%d items in %d parts, for %d slots", len(p.Items), len(parts), slots)
	source = fmt.Sprintf("  maps: {each: =input, width: %d, %s, with: =item}\n", maxParts, here)
	if gateways := c.gatewaysFor(name); len(gateways) > 0 {
		for i, items := range parts {
			gateway := places[i%len(places)]
			parts[i], _ = json.Marshal(placed{gateway, cmp.Or(c.Gateways[gateway].Timeout, defaultTimeout).String(), items})
		}
		detail += " here and gateway " + text.Join(gateways, ", ")
		source = fmt.Sprintf(`  maps:
    each: =input
    width: %d
    tasks:
      there: {when: 'item.gateway != ""', pattern: %q, gateway: =item.gateway, with: =item.items, timeout: =item.timeout}
`, maxParts, name)
		if here != "" {
			source += fmt.Sprintf(`      here: {when: 'item.gateway == "" || there.timed_out || there.failed', %s, with: =item.items}`+"\n", here)
		}
	}
	return source + fmt.Sprintf("  reduce: {when: maps.done, %s}\n", reducer.task()), parts, detail, nil
}

func (c *Chooser) pipeline(ctx context.Context, p parameters) (source string, parts []engine.Data, detail string, err error) {
	if len(p.Stages) == 0 || !slices.Contains([]string{"", "together", "apart"}, p.Placement) {
		return "", nil, "", &Misfit{Reason: "a pipeline needs stages, and its placement, if given, is together or apart"}
	}
	var stages []*fit
	var chain []string
	var given *expr.Type
	var computing time.Duration
	plain, slots := true, 1
	for i, name := range p.Stages {
		stage, err := c.part(fmt.Sprint("stage ", i+1), name, given)
		if err != nil {
			return "", nil, "", err
		}
		stages, chain, given = append(stages, stage), append(chain, stage.call()...), stage.general.Returns
		plain, slots = plain && stage.call() != nil, max(slots, c.width(stage))
		for _, handler := range stage.handlers {
			computing += c.Latency[handler]
		}
	}
	if parts, err = c.split(ctx, p, partsPerSlot*slots); err != nil {
		return "", nil, "", err
	}
	size := 0
	for _, item := range p.Items {
		size += len(item)
	}
	transfer := time.Duration(len(stages)-1) * (hopTime + time.Duration(size/max(len(parts), 1))*time.Second/bytesPerSecond)
	together := p.Placement == "together" || p.Placement == "" && (c.Workers <= 1 || computing > 0 && computing < transfer)
	if p.Placement == "together" && (!plain || c.Slots(chain...) == 0) {
		return "", nil, "", &Misfit{"the stages cannot run together: each must be a plain call, and one worker must have them all", plain}
	}
	// The width is the back-pressure: a batch starts only when an earlier one has left the last stage.
	if width := min(slots+len(stages), maxParts); together && plain && c.Slots(chain...) > 0 {
		detail = fmt.Sprintf("%d items in %d batches, %d at a time, all stages together", len(p.Items), len(parts), width)
		source = fmt.Sprintf("  stream: {each: =input, width: %d, call: [\"%s\"], with: =item}\n", width, strings.Join(chain, `", "`))
	} else {
		detail = fmt.Sprintf("%d items in %d batches, %d at a time, the stages apart", len(p.Items), len(parts), width)
		source = fmt.Sprintf("  stream:\n    each: =input\n    width: %d\n    tasks:\n      stage1: {%s, with: =item}\n", width, stages[0].task())
		for i, stage := range stages[1:] {
			source += fmt.Sprintf("      stage%d: {when: stage%d.done, %s, with: =stage%[2]d.output}\n", i+2, i+1, stage.task())
		}
	}
	return source + fmt.Sprintf("  join: {when: stream.done, call: %s}\n", JoinHandler), parts, detail, nil
}

// Join makes one list of a list of lists.
func Join(lists engine.Data) (engine.Data, error) {
	var all [][]engine.Data
	if json.Unmarshal(lists, &all) != nil || slices.ContainsFunc(all, func(list []engine.Data) bool { return list == nil }) {
		return nil, errors.New("type mismatch: the last stage of a pipeline must give a list")
	}
	return json.Marshal(slices.Concat(all...))
}
