package main

import (
	"context"
	"strings"

	"github.com/synservice/synservice/process"
)

// scanBytes is the size of one picture.
const scanBytes = 32 << 10

type (
	visit struct {
		Complaint string `json:"complaint"`
		Visit     int    `json:"visit"`
		Ward      bool   `json:"ward"`
	}
	diagnosis struct {
		Tests  []string `json:"tests"`
		Severe bool     `json:"severe"`
	}
	scan struct {
		Test    string `json:"test"`
		Picture string `json:"picture"`
	}
)

func handler[In, Out any](f func(In) Out) process.Handler {
	return process.Func(func(_ context.Context, _ *process.Call, input In) (Out, error) { return f(input), nil })
}

// hospital has made-up rules: a cough needs a second visit, whose tests lead to the ward.
var hospital = map[string]process.Handler{
	"register": handler(func(v visit) visit { return v }),
	"diagnose": handler(func(v visit) diagnosis {
		if v.Complaint == "cough" && v.Visit > 1 {
			return diagnosis{Tests: []string{"blood", "x-ray"}}
		}
		return diagnosis{Tests: []string{}, Severe: v.Complaint == "fracture"}
	}),
	"scan": handler(func(test string) scan { return scan{test, strings.Repeat("x", scanBytes)} }),
	"assess": handler(func(s scan) map[string]bool {
		return map[string]bool{"abnormal": s.Test == "x-ray" && len(s.Picture) == scanBytes}
	}),
	"treat":  handler(func(v visit) visit { return v }),
	"review": handler(func(v visit) map[string]bool { return map[string]bool{"cured": v.Ward || v.Complaint != "cough"} }),
}
