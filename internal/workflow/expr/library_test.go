package expr

import (
	"archive/zip"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// gives takes what each expression must give, or after "error: " a part of its error.
func gives(t *testing.T, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		got, err := run(source)
		if part, fails := strings.CutPrefix(want, "error: "); fails && err != nil && strings.Contains(err.Error(), part) {
			continue
		}
		if got != want || err != nil {
			t.Errorf("%s gives %s (%v), want %s", source, got, err, want)
		}
	}
}

func TestFormatKeepsEveryDigit(t *testing.T) {
	gives(t, map[string]string{
		`"%.2f".format([12.5])`:                                 `"12.50"`,
		`"%.2f %.2f %.0f".format([1.005, -2.675, 2.5])`:         `"1.01 -2.68 3"`,
		`"%f".format([order.total])`:                            `"900.000000"`,
		`"%.2f".format([-0.001])`:                               `"0.00"`,
		`"%.1f".format([9007199254740993])`:                     `"9007199254740993.0"`,
		`"%.2f".format([loose.big])`:                            `"12345678901234567890.12"`,
		`"%d%% of %s %s".format([19, order.total, "%d"])`:       `"19% of 900.00 %d"`,
		`"%d %d".format([9223372036854775807 + 1, 2.0])`:        `"9223372036854775808 2"`,
		`"%d %d".format([9223372036854775808.00, -0.0])`:        `"9223372036854775808 0"`,
		`"%d".format([12.5])`:                                   "error: %d needs a whole number, not 12.5",
		`"%e %.1e %.0e %.2e".format([12.5, -0.0996, 25, 0.00])`: `"1.250000e+01 -1.0e-01 3e+01 0.00e+00"`,
		`"%x %X %o %b %x".format([255.0, 255, 8.00, 5, "a"])`:   `"ff FF 10 101 61"`,
		`"%s %s".format([[1.50, [2]], {"a": 0.1}])`:             `"[1.50, [2]] {a: 0.1}"`,
		`"%s".format([order.lines])`:                            `"[{price: 0.1}, {price: 0.2}]"`,
		`"%x".format([2.5])`:                                    "error: needs a whole number",
		`"%f".format([loose.text])`:                             "error: fixed-point",
		`"%s".format([loose.huge])`:                             "error: at most 100 digits",
		`(order.sku + "%.101f").format([1.5])`:                  "error: more than 100 places",
		`(order.sku + "%s %s").format([1.5])`:                   "error: out of range",
	})
}

func TestAWholeNumberWithAPointCounts(t *testing.T) {
	gives(t, map[string]string{
		`["a", "b", "c"][2.0]`:                           `"c"`,
		`order.lines[order.total / 900].price`:           "0.2",
		`{1: "a"}[1.0]`:                                  `"a"`,
		`1.0 in {1: "a"} && 1.5 in {1.50: "a"}`:          "true",
		`"abcd".substring(1.0, 3.00) + "xy".charAt(1.0)`: `"bcy"`,
		`"abab".indexOf("a", 1.0) + "ab".indexOf("b")`:   "3",
		`"abab".lastIndexOf("a", 1.0)`:                   "0",
		`"a,b,c".replace(",", ";", 1.0).split(",", 2.0)`: `["a;b","c"]`,
		`round(1.25, 1.0)`:                               "1.3",
		`int(uint(2.0))`:                                 "2",
		`timestamp(86400.0)`:                             `"1970-01-02T00:00:00Z"`,
		`["a"][0.5]`:                                     "error: 0.5 is no index",
		`["a"][1.0]`:                                     "error: out of range",
		`"abc".substring(0.5)`:                           "error: substring does not apply to 0.5",
	})
}

func TestOnlyAQuotientIsRounded(t *testing.T) {
	gives(t, map[string]string{
		`2 / 3`:          "0." + strings.Repeat("6", quotientDigits-1) + "7",
		`1 / 3 * 3 == 1`: "false",
	})
}

func TestTimeZones(t *testing.T) {
	const summer = `timestamp("2026-07-31T22:30:00Z")`
	gives(t, map[string]string{
		summer + `.getHours("Europe/Berlin")`:                                "0",
		summer + `.getMonth("Europe/Berlin")`:                                "7",
		summer + `.getDate("Europe/Berlin")`:                                 "1",
		summer + `.getMinutes("Asia/Kathmandu")`:                             "15",
		summer + `.getHours("-03:00")`:                                       "19",
		summer + `.getHours("UTC")`:                                          "22",
		summer + `.getHours()`:                                               "22",
		`timestamp("2026-01-31T22:30:00Z").getHours("Europe/Berlin")`:        "23",
		`timestamp("2026-01-31T22:30:00+01:00").getHours()`:                  "21",
		`duration("90m").getHours()`:                                         "1",
		`string(timestamp("2026-01-01T12:00:00-05:00") + duration("4800h"))`: `"2026-07-20T12:00:00-05:00"`,
		summer + `.getHours("Local")`:                                        "error: unknown time zone",
		summer + `.getHours("localtime")`:                                    "error: unknown time zone",
		summer + `.getHours("Europe")`:                                       "error: unknown time zone",
		summer + `.getHours("Only/Here")`:                                    "error: unknown time zone",
	})
}

// Go reads TZ and ZONEINFO once, so the test above is run again in a program whose host has other zones.
func TestTimeZonesAreNotTheHosts(t *testing.T) {
	files, err := zip.NewReader(strings.NewReader(zoneData), int64(len(zoneData)))
	if err != nil {
		t.Fatal(err)
	}
	newYork, err := fs.ReadFile(files, "America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, name := range []string{"Europe/Berlin", "Only/Here"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, newYork, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestTimeZones$", "-test.v")
	cmd.Env = append(os.Environ(), "ZONEINFO="+dir, "TZ="+filepath.Join(dir, "Only/Here"))
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "PASS: TestTimeZones") {
		t.Errorf("%v\n%s", err, out)
	}
}
