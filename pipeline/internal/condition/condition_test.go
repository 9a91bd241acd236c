package condition

import (
	"math"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// TestConditionsAgreeWithTheServer, in package integration, has what a server can answer.

var columns = []change.Column{
	{Name: "id", Type: change.BigInt, Unsigned: true}, {Name: "total", Type: change.Decimal}, {Name: "ratio", Type: change.Double},
	{Name: "Status", Type: change.Enum}, {Name: "note", Type: change.Text}, {Name: "at", Type: change.DateTime}, {Name: "span", Type: change.Time},
	{Name: "doc", Type: change.JSON}, {Name: "raw", Type: change.Blob}, {Name: "gone", Type: change.Int},
}

func rowWith(note string) []change.Value {
	text := func(s string) change.Value { return change.Value{State: change.Present, Data: []byte(s)} }
	return []change.Value{
		{State: change.Present, Num: math.MaxUint64}, text("-12345678901234567890.10"), {State: change.Present, Num: math.Float64bits(0.5)},
		text("paid"), text(note), text("2024-02-00 10:00:00.50"), text("-100:00:01"),
		text(`{"a": [1, {"b\"": "é\n"}], "n": 2.50, "ok": true}`), text("\x00\xff"), {State: change.Null},
	}
}

func bind(text string) (*Test, error) {
	c, err := Parse(text)
	if err != nil {
		return nil, err
	}
	return c.Bind(columns)
}

var trueConditions = []string{
	"WHERE status = 'paid' -- as it is pasted",
	"`STATUS` <> 'Paid' AND status <> 'paid ' AND note > 'Z'",
	"id * id > id AND 0 - id < 0 AND id = '18446744073709551615'",
	"1 / 3 * 3 = 1 AND total / 0 IS NULL AND total % 1 = -0.1 AND total DIV 10 < 0 AND ratio * 2 = 1",
	"id IN (3, 1, 18446744073709551615, NULL) AND (gone NOT IN (1)) IS NULL AND status IN ('a', note, 'paid')",
	"at BETWEEN '2024-1-31' AND '2024-02-01T00:00' AND at LIKE '2024-%' AND span < '-99:59'",
	`doc->>'$.a[1]."b\\""' = 'é\n' AND doc->'$.n' = 2.5 AND doc->>'$.n' > 2 AND doc->'$.ok' = TRUE AND doc->'$.ok' <> 1`,
	"note->'$.a' IS NULL AND UPPER(note) REGEXP '^ÉT.$' AND raw = X'00FF'",
	strings.Repeat("gone = 1 OR ", 2000) + "TRUE",
	strings.Repeat("(", 40) + "id" + strings.Repeat(" BETWEEN 0 AND id)", 40),
}

func TestTrueConditions(t *testing.T) {
	row := rowWith("été")
	for _, text := range trueConditions {
		test, err := bind(text)
		if err != nil {
			t.Errorf("%.200s: %v", text, err)
			continue
		}
		var s Scratch
		if matches, err := test.Matches(row, &s); !matches {
			t.Errorf("%.200s is not true: %v", text, err)
		}
		// Under the race detector, the pools of regexp and json drop what they hold.
		if pooled := strings.Contains(text, "LIKE") || strings.Contains(text, "REGEXP"); !pooled {
			if n := testing.AllocsPerRun(10, func() { _, _ = test.Matches(row, &s) }); n > 0 {
				t.Errorf("%.200s allocates %v times", text, n)
			}
		}
	}
}

var refused = map[string]string{
	" ":                          "is missing",
	"status = ":                  "ends too early",
	"status = 'draft":            "syntax error near",
	"id = 1\u00a0AND id = 2":     "no-break space",
	"key = 1":                    "backticks",
	"id = 1, id = 2":             "not one SQL condition",
	"id = 1; DROP TABLE t":       "not one SQL condition",
	"id = 1 UNION SELECT 1":      "syntax error near",
	"id IN (SELECT 1)":           "not supported",
	"id = ?":                     "not supported",
	"id = @x":                    "not supported",
	"id & 1":                     "not supported",
	"SLEEP(1)":                   "not supported",
	"note COLLATE latin1_bin<''": "not supported",
	"at > NOW()":                 "cannot use the current time",
	"t.id = 1":                   "without its table",
	"note = _latin1'a'":          "without a character set",
	"state = 1":                  `no column "state"`,
	"status = 1":                 "column Status (text) cannot be compared with a number",
	"note":                       "neither true nor false",
	"'id = 1'":                   "do not quote the whole",
	"id = 'one'":                 "used as a number",
	"note + 1":                   "used as a number",
	"at > '31.01.2024'":          "is not a date",
	"at > 20240131":              "cannot be compared",
	"span > 'noon'":              "is not a time",
	"ratio DIV 2":                "DIV takes",
	"id LIKE '1%'":               "take text",
	"note LIKE status":           "must be text in quotes",
	"note REGEXP '(?=a)'":        "RE2",
	"LOWER(raw) = 'a'":           "takes text",
	"doc->'$.*' = 1":             "not a path to a single JSON value",
	"doc->'$.a' IN (1)":          "use ->>",
	"doc = doc":                  "use ->>",
	"note = '\xff'":              "not UTF-8",

	"id = 0." + strings.Repeat("1", 200):                            "very long number",
	"note REGEXP '" + strings.Repeat("a{1000}", 200) + "'":          "too large",
	strings.Repeat("(", 30_000) + "1" + strings.Repeat(")", 30_000): "nested more than 100",
	strings.Repeat("id+", 200) + "1":                                "nested more than 100",
	strings.Repeat("id OR ", 20_000) + "1":                          "longer than 64 KiB",
}

func TestRefusals(t *testing.T) {
	for text, want := range refused {
		if _, err := bind(text); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 400 {
			t.Errorf("%.100s\ngot  %.500v\nwant %s", text, err, want)
		}
	}
}

func TestAnAbsentColumnIsAnError(t *testing.T) {
	test, err := bind("TRUE OR note = ''")
	if err != nil {
		t.Fatal(err)
	}
	row := rowWith("")
	row[4] = change.Value{}
	if _, err := test.Matches(row, new(Scratch)); err == nil || !strings.Contains(err.Error(), "column note") {
		t.Errorf("got %v", err)
	}
}

// FuzzCondition checks that exactly one of a condition, its negation and its being NULL is true.
func FuzzCondition(f *testing.F) {
	for _, text := range trueConditions[1:8] {
		f.Add(text, ` {"a": ["\ud83d\ude00", 1e400]} `)
	}
	for text := range refused {
		f.Add(text[:min(len(text), 100)], "12e")
	}
	f.Fuzz(func(t *testing.T, text, note string) {
		if _, err := bind(text); err != nil {
			return
		}
		var s Scratch
		count := 0
		for _, variant := range []string{text, "NOT (" + text + "\n)", "(" + text + "\n) IS NULL"} {
			test, err := bind(variant)
			if err != nil {
				return // it ends in a semicolon, or has reached a limit
			}
			matches, err := test.Matches(rowWith(note), &s)
			if err != nil {
				t.Fatal(err)
			}
			if matches {
				count++
			}
		}
		if count != 1 {
			t.Errorf("%d of the three are true", count)
		}
	})
}
