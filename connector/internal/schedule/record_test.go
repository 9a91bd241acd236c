package schedule

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/verify"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const day = 24 * time.Hour

func TestStoredRecordOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/record-v2.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := parseRecord(stored)
	if written, _ := json.Marshal(r); err != nil || !bytes.Equal(written, bytes.TrimSpace(stored)) {
		t.Errorf("wrote %s, %v", written, err)
	}
	if tried := r.Pass.Tried; !r.due(day, tried).Equal(tried.Add(2 * firstRest)) {
		t.Errorf("after two tries at %s, the next is due at %s", tried, r.due(day, tried))
	}
	if longAgo := r.Pass.Tried.Add(-30 * day); !r.due(day, longAgo).Equal(longAgo) {
		t.Error("a record from a clock that was a month ahead puts the next attempt off")
	}
	if _, err := parseRecord([]byte(`{"version":3,"pass":7}`)); err == nil || !strings.Contains(err.Error(), "newer Millrace") {
		t.Errorf("a newer record gives %v", err)
	}
}

// Each process lives for three minutes, in which it can compare two tables, and never the large one.
func TestRestartsNeitherStarveNorStormThePass(t *testing.T) {
	var tables []change.TableName
	for i := range 40 {
		tables = append(tables, change.TableName{Database: "shop", Name: fmt.Sprintf("t%02d", i)})
	}
	large, began := tables[7], time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	var stored []byte
	var attempts int
	var last record
	for start := began; start.Before(began.Add(day)); start = start.Add(3 * time.Minute) {
		r, _ := parseRecord(stored)
		for now, end := r.due(day, start), start.Add(3*time.Minute); now.Before(end); now = r.due(day, now) {
			group := r.begin(tables, now)
			stored, _ = json.Marshal(r)
			if group == nil {
				continue
			}
			attempts++
			now = now.Add(time.Duration(len(group)) * 80 * time.Second)
			if now.After(end) || slices.Contains(group, large) {
				break
			}
			r.Pass.done(group, []verify.Result{{Table: group[0], Verdict: verify.Equal}})
			stored, _ = json.Marshal(r)
		}
		last = r
	}
	if report := last.Last; report == nil || !report.Began.Equal(began) || report.Equal != 39 || report.Tables[0].Table != large.String() {
		t.Fatalf("after a day: %s", stored)
	}
	if attempts > 2*len(tables) || last.Pass != nil {
		t.Errorf("a day has had %d attempts, and ends with %s", attempts, stored)
	}
}
