package expr

import (
	"archive/zip"
	_ "embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// zoneData is release 2025c of IANA's time zone database, which is in the public domain. To update it, copy
// lib/time/zoneinfo.zip from a Go release. time.LoadLocation would prefer the host's files, even with time/tzdata,
// and every replica must compute the same.
//
//go:embed zoneinfo.zip
var zoneData string

var (
	zoneFiles = sync.OnceValues(func() (*zip.Reader, error) {
		return zip.NewReader(strings.NewReader(zoneData), int64(len(zoneData)))
	})
	zones sync.Map // of *time.Location by name; only those in zoneData, so it is bounded

	// zonedFunctions are CEL's methods of a timestamp that take a time zone.
	zonedFunctions = []string{
		overloads.TimeGetFullYear, overloads.TimeGetMonth, overloads.TimeGetDayOfYear, overloads.TimeGetDate,
		overloads.TimeGetDayOfMonth, overloads.TimeGetDayOfWeek, overloads.TimeGetHours, overloads.TimeGetMinutes,
		overloads.TimeGetSeconds, overloads.TimeGetMilliseconds,
	}
)

// isZoneName is false for an offset such as +01:00, and for the empty name, which CEL takes for UTC.
func isZoneName(zone string) bool { return zone != "" && !strings.Contains(zone, ":") }

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	files, err := zoneFiles()
	if err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %.70q: write a name such as Europe/Berlin, or an offset such as +01:00", name)
	}
	zone, err := time.LoadLocationFromTZData(name, data)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// checkZone returns an error for a call whose time zone is a literal, and unknown.
func checkZone(call ast.CallExpr) (err error) {
	if len(call.Args()) == 1 && slices.Contains(zonedFunctions, call.FunctionName()) {
		if name, ok := call.Args()[0].AsLiteral().(types.String); ok && isZoneName(string(name)) {
			_, err = loadZone(string(name))
		}
	}
	return err
}

// inZone replaces one of zonedFunctions, where it is given a zone.
func inZone(function string) operation {
	return func(args ...ref.Val) ref.Val {
		t, isTime := args[0].(types.Timestamp)
		name, isText := args[1].(types.String)
		if !isTime || !isText {
			return mismatch(args)
		}
		if !isZoneName(string(name)) {
			return library(function, args...)
		}
		zone, err := loadZone(string(name))
		if err != nil {
			return types.WrapErr(err)
		}
		// Give CEL the UTC time whose clock reads the same as the zone's.
		_, offset := t.In(zone).Zone()
		return library(function, Time(t.Time.Add(time.Duration(offset)*time.Second)))
	}
}

// toTimestamp pins the time's offset. Go gives a parsed time the host's zone if the offsets agree, and later sums would follow
// the host's summer time.
func toTimestamp(args ...ref.Val) ref.Val {
	value := whole(args[0]).ConvertToType(types.TimestampType)
	if t, ok := value.(types.Timestamp); ok {
		_, offset := t.Zone()
		return types.Timestamp{Time: t.In(time.FixedZone("", offset))}
	}
	return value
}
