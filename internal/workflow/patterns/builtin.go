package patterns

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// maxParts keeps the references to all parts inside one value.
	maxParts = 256
	// partsPerSlot is above one, so that parts which take different times even out.
	partsPerSlot = 4
	// inlineParts is the total size up to which parts are passed inline, and not by reference.
	inlineParts = 16 << 10
	// defaultTimeout is how long a gateway has for one part of a map-reduce.
	defaultTimeout = 10 * time.Minute
	// Passing a batch from one worker to the next is estimated to take hopTime, plus its size at bytesPerSecond.
	hopTime        = 10 * time.Millisecond
	bytesPerSecond = 20 << 20

	// JoinHandler is the built-in handler that makes one list of several.
	JoinHandler = "syn.join"
)

var builtins = map[string]*Pattern{
	"map-reduce": {
		Name: "map-reduce",
		About: "Splits items into parts, by the workers and gateways that are there. " +
			"Pattern map gets each part as a list, and pattern reduce the list of their outputs.",
		Input: builtinInput(map[string]expr.Field{"map": {Type: expr.String}, "reduce": {Type: expr.String}}),
	},
	"pipeline": {
		Name: "pipeline",
		About: "Streams items in batches through the patterns in stages, each of which gets a list and gives a list. " +
			"Only a few batches are under way at a time.",
		Input: builtinInput(map[string]expr.Field{
			"stages": {Type: expr.ListOf(expr.String)}, "placement": {Type: expr.String, Optional: true},
		}),
		Returns: expr.ListOf(nil),
	},
}

func builtinInput(fields map[string]expr.Field) *expr.Type {
	fields["items"], fields["batch"] = expr.Field{Type: expr.ListOf(nil)}, expr.Field{Type: expr.Int, Optional: true}
	return &expr.Type{Kind: expr.KindObject, Fields: fields}
}

func isBuiltin(name string) bool { return builtins[name] != nil }

type parameters struct {
	Items     []engine.Data `json:"items"`
	Batch     int           `json:"batch"`
	Map       string        `json:"map"`
	Reduce    string        `json:"reduce"`
	Stages    []string      `json:"stages"`
	Placement string        `json:"placement"`
}

// expand generates the definition of a built-in pattern for the present resources. Its input is the items, split into parts.
func (c *Chooser) expand(ctx context.Context, name string) (answer engine.Answer, err error) {
	var p parameters
	err = json.Unmarshal(c.input, &p, json.RejectUnknownMembers(true))
	if err != nil || p.Items == nil || p.Batch < 0 || (name == "pipeline") != (p.Map+p.Reduce == "") {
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
		return answer, noFit("%v", err)
	}
	answer.Choice, answer.Files = &engine.Choice{Pattern: name, Implementation: "built-in", Detail: detail}, d.Files
	answer.Output, err = json.Marshal(parts)
	return answer, err
}

// fitParameter finds what can run a built-in pattern's map, reduce or stage, each of which gets a list.
func (c *Chooser) fitParameter(role, written string, given *expr.Type) (*fit, error) {
	name, err := plan.ParseName(written)
	if err != nil || isBuiltin(name) {
		return nil, noFit("%s must name a pattern or a handler that takes a list, not %.70q", role, written)
	}
	f, err := c.fit(name, trail{})
	if err != nil {
		return nil, err
	}
	input := f.general.Input
	return f, mismatch(role+" "+name, cmp.Or(input.Accepts("its input", given), input.Accepts("its input", expr.ListOf(nil))))
}

// width is the most calls that an implementation can have running.
func (c *Chooser) width(f *fit) int {
	width := 1
	for _, handler := range f.handlers {
		width = max(width, c.Slots(handler))
	}
	return width
}

// task returns the YAML keys of a task that runs f. A plain call is written out, which saves a choice for each part.
func (f *fit) task() string {
	if call := f.call(); call != nil {
		return callKey(call)
	}
	return fmt.Sprintf("pattern: %q", f.general.Name)
}

func callKey(handlers []string) string { return `call: ["` + strings.Join(handlers, `", "`) + `"]` }

// call returns f's handlers if it is a plain call that suits any input, and otherwise nil.
func (f *fit) call() []string {
	t := f.Definition.Root.Tasks[0]
	if t.Kind == plan.Call && t.With == nil && t.Timeout == nil && t.Retries == 0 && !f.readsInput() {
		return t.Handlers
	}
	return nil
}

// split cuts the items into about so many lists, or by the batch size if that is given. Large ones go by reference.
func (c *Chooser) split(ctx context.Context, p parameters, about int) (parts []engine.Data, err error) {
	if p.Batch > 0 {
		about = (len(p.Items)-1)/p.Batch + 1
	}
	if p.Batch > 0 && about > maxParts {
		return nil, noFit("a batch of %d makes %d parts of %d items, and the limit is %d", p.Batch, about, len(p.Items), maxParts)
	}
	n, size := min(about, len(p.Items), maxParts), 0
	for i := range n {
		part, _ := json.Marshal(p.Items[i*len(p.Items)/n : (i+1)*len(p.Items)/n]) // they were read as JSON
		parts, size = append(parts, part), size+len(part)
	}
	// Storing them concurrently lets them share disk syncs.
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

// A placedPart is one part of a map-reduce, and where it is to run. An empty Gateway means here.
type placedPart struct {
	Gateway agreement.Party `json:"gateway"`
	Timeout string          `json:"timeout"`
	Items   engine.Data     `json:"items"`
}

func (c *Chooser) mapReduce(ctx context.Context, p parameters) (source string, parts []engine.Data, detail string, err error) {
	name := strings.ToLower(strings.TrimSpace(p.Map))
	gateways := c.gatewaysFor(name)
	places, here, slots := gateways, "", 1
	var mapped *expr.Type
	if mapper, err := c.fitParameter("map", p.Map, nil); err == nil {
		places = append([]agreement.Party{""}, gateways...)
		here, slots, mapped = mapper.task(), c.width(mapper), mapper.general.Returns
	} else if !isAbsent(err) || len(gateways) == 0 {
		return "", nil, "", err
	}
	reducer, err := c.fitParameter("reduce", p.Reduce, expr.ListOf(mapped))
	if err != nil {
		return "", nil, "", err
	}
	// Each gateway is assumed to have as many slots as there are here.
	if parts, err = c.split(ctx, p, partsPerSlot*slots*len(places)); err != nil {
		return "", nil, "", err
	}
	detail = fmt.Sprintf("%d items in %d parts, for %d slots", len(p.Items), len(parts), slots)
	source = fmt.Sprintf("  maps: {each: =input, width: %d, %s, with: =item}\n", maxParts, here)
	if len(gateways) > 0 {
		for i, items := range parts {
			gateway := places[i%len(places)]
			parts[i], _ = json.Marshal(placedPart{gateway, cmp.Or(c.Gateways[gateway].Timeout, defaultTimeout).String(), items})
		}
		detail += " here and gateway " + text.Join(gateways, ", ")
		source = fmt.Sprintf(`  maps:
    each: =input
    width: %d
    tasks:
      there: {when: 'item.gateway != ""', pattern: %q, gateway: =item.gateway, with: =item.items, timeout: =item.timeout}
`, maxParts, name)
		if here != "" {
			const gate = `'item.gateway == "" || there.timed_out || there.failed'`
			source += fmt.Sprintf("      here: {when: %s, %s, with: =item.items}\n", gate, here)
		}
	}
	return source + fmt.Sprintf("  reduce: {when: maps.done, %s}\n", reducer.task()), parts, detail, nil
}

func (c *Chooser) pipeline(ctx context.Context, p parameters) (source string, parts []engine.Data, detail string, err error) {
	if len(p.Stages) == 0 || !slices.Contains([]string{"", "together", "apart"}, p.Placement) {
		return "", nil, "", noFit("a pipeline needs stages, and its placement, if given, is together or apart")
	}
	var stages []*fit
	var chain []string
	var given *expr.Type
	var computing time.Duration
	plain, slots := true, 1
	for i, name := range p.Stages {
		stage, err := c.fitParameter(fmt.Sprint("stage ", i+1), name, given)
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
	fasterTogether := c.Workers <= 1 || computing > 0 && computing < transfer
	together := plain && c.Slots(chain...) > 0 && (p.Placement == "together" || p.Placement == "" && fasterTogether)
	if p.Placement == "together" && !together {
		const reason = "the stages cannot run together: each must be a plain call, and one worker must have them all"
		return "", nil, "", &NoFitError{reason, plain}
	}
	// The width is the back-pressure: a batch starts only when an earlier one has left the last stage.
	width := min(slots+len(stages), maxParts)
	detail = fmt.Sprintf("%d items in %d batches, %d at a time, ", len(p.Items), len(parts), width)
	if together {
		detail += "all stages together"
		source = fmt.Sprintf("  stream: {each: =input, width: %d, %s, with: =item}\n", width, callKey(chain))
	} else {
		detail += "the stages apart"
		source = fmt.Sprintf("  stream:\n    each: =input\n    width: %d\n    tasks:\n", width)
		source += fmt.Sprintf("      stage1: {%s, with: =item}\n", stages[0].task())
		for i, stage := range stages[1:] {
			source += fmt.Sprintf("      stage%d: {when: stage%d.done, %s, with: =stage%[2]d.output}\n", i+2, i+1, stage.task())
		}
	}
	return source + fmt.Sprintf("  join: {when: stream.done, call: %s}\n", JoinHandler), parts, detail, nil
}

// Join is the handler named JoinHandler.
func Join(_ context.Context, call engine.Call) ([]byte, error) {
	var all [][]engine.Data
	if json.Unmarshal(call.Input, &all) != nil || slices.ContainsFunc(all, func(list []engine.Data) bool { return list == nil }) {
		return nil, &calls.Failure{Reason: "type mismatch: the last stage of a pipeline must give a list"}
	}
	return json.Marshal(slices.Concat(all...))
}
