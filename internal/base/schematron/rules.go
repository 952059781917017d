package schematron

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/base/xmlscan"
)

// Rules are one stylesheet. They check one document at a time.
type Rules struct {
	path string
	// tracesRules means that a report names each rule that has found something to judge.
	tracesRules bool

	turn    chan struct{} // held while running is used
	running *saxon
	idle    *time.Timer
}

var loaded = struct {
	sync.Mutex
	byPath map[string]*Rules
}{byPath: map[string]*Rules{}}

// Load returns the rules in a file. All callers in a process share them, and Java starts with the first document.
func Load(path string) (*Rules, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if known := loaded.byPath[path]; known != nil {
		return known, nil
	}
	data, err := files.Read(path, files.MaxSchemaBytes)
	if err != nil {
		return nil, fmt.Errorf("the Schematron cannot be read: %w", err)
	}
	source, err := charset.Decode(data)
	if _, root := xmlscan.Open(source); err != nil || root.Space != "http://www.w3.org/1999/XSL/Transform" {
		return nil, fmt.Errorf("%s is not XSLT: name the compiled rules, which the standards publish beside the .sch file", path)
	}
	r := &Rules{path: path, tracesRules: strings.Contains(source, "fired-rule"), turn: make(chan struct{}, 1)}
	loaded.byPath[path] = r
	return r, nil
}

// Apply checks a well-formed XML text. An error is a passing fault, and says nothing about the text.
func (r *Rules) Apply(ctx context.Context, document string) (Report, error) {
	// Without its DOCTYPE, a document cannot make a parser read anything.
	var standalone bytes.Buffer
	if err := xmlscan.WriteStandalone(&standalone, document); err != nil {
		return Report{}, err
	}
	answer, isReport, err := r.run(ctx, standalone.Bytes())
	switch {
	case err != nil:
		return Report{}, fmt.Errorf("the Schematron %s cannot be applied: %w", filepath.Base(r.path), err)
	case !isReport: // such as for a number that is none, and it would be the same next time
		failed := Assertion{
			ID: "schematron", Text: "the rules cannot be evaluated on it: " + text.SingleLine(answer), Fatal: true,
		}
		return Report{Judged: true, Failed: []Assertion{failed}}, nil
	}
	report, ok := readSVRL(answer)
	if !ok {
		return Report{}, fmt.Errorf("%s writes no SVRL report, so it is not a compiled Schematron", r.path)
	}
	report.Judged = report.Judged || !r.tracesRules
	return report, nil
}

func (r *Rules) run(ctx context.Context, document []byte) (answer string, isReport bool, err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return "", false, ctx.Err()
	}
	if r.running == nil {
		started, err := start(r.path)
		if err != nil {
			return "", false, err
		}
		r.running, r.idle = started, time.AfterFunc(idleTime, r.Stop)
	}
	r.idle.Reset(idleTime)
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), runTime)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaveTime, cancel) })()
	if answer, isReport, err = r.running.apply(limited, document); err != nil {
		said := r.running.stop()
		r.running = nil
		if limited.Err() != nil {
			return "", false, cmp.Or(ctx.Err(), fmt.Errorf("it has taken more than %v", runTime))
		}
		return "", false, fmt.Errorf("it has stopped (%s): check the file; if that is sound, %s", said, install)
	}
	return answer, isReport, nil
}

// Stop ends the Java process, if one runs. The next document starts another.
func (r *Rules) Stop() {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if r.running != nil {
		r.idle.Stop()
		r.running.stop()
		r.running = nil
	}
}
