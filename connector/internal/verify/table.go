package verify

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// shownKeys is the most keys of each kind that a Result lists.
const shownKeys = 20

// table is one table's state in a round. Once it has a Verdict, it accepts no more entries.
type table struct {
	Result
	index int
	// space is the index of the table under which its keys are entered: its own, except in a sweep.
	space     int
	selection pipeline.Selection
	// definitions has the current one, if the table exists, and then the earlier ones. Only deletions need it.
	definitions []pipeline.Selection
	// sent is the table as it appears in messages, after masks.
	sent      *change.Table
	onReplica bool
	// err invalidates the round for this table.
	err error
	// meetsShards is true if other shards can send the table's keys to its topic.
	meetsShards bool

	expired bool // the topic may have lost records to retention
	// These count keys, except foreign, which counts records.
	lost, partial, unsettled, ambiguous, foreign uint64
	// overwritten counts the missing and stale keys whose last message is not known to be the sink's.
	overwritten uint64

	// resend and remove are the keys to repair. resendAll is true if there were too many to resend
	// by key.
	resend    []snapshot.Key
	remove    []removal
	resendAll bool
	// hasOtherWriters is true if a topic that receives the deletions has messages from other
	// writers.
	hasOtherWriters bool
	// leftOver, oneWay and refused count the extra keys that are not in remove. refusal is the reason for
	// one of the refused keys.
	leftOver, oneWay, refused uint64
	refusal                   error

	// cutKey reuses these.
	cut   [][]byte
	cells []byte
}

func (t *table) define(catalog *pipeline.Catalog, filter pipeline.Filter) (err error) {
	if t.selection, err = catalog.Selection(t.Table, filter); err != nil {
		return err
	}
	t.sent = t.selection.Sent()
	return nil
}

// dismiss gives the table a verdict without comparing it.
func (t *table) dismiss(verdict, why string) {
	t.Result = Result{Sink: t.Sink, Shard: t.Shard, Table: t.Table, Topic: t.Topic, Verdict: verdict, Notes: []string{why}}
}

// judge counts one key.
func (r *round) judge(entered string, h *history) error {
	t, key := r.splitKey(entered)
	if t.Verdict != "" || t.err != nil {
		return nil
	}
	count := func(total *uint64, shown *[]json.RawMessage) {
		*total++
		if len(*shown) < shownKeys {
			*shown = append(*shown, r.show(t, key))
		}
	}
	if t.meetsShards {
		h.leaveToSiblings(r.siblings)
	}
	outcome := h.outcome(r.own)
	if (outcome == missing || outcome == stale) && !h.isOwn(r.own) {
		t.overwritten++
	}
	switch {
	case outcome == missing && t.expired:
		t.lost++
	case outcome == missing:
		count(&t.Missing, &t.MissingKeys)
		r.noteResend(t, h.cells)
	case outcome == stale:
		count(&t.Stale, &t.StaleKeys)
		r.noteResend(t, h.cells)
	case outcome == extra:
		count(&t.Extra, &t.ExtraKeys)
		r.noteRemoval(t, key)
	case outcome == unowned:
		count(&t.Unowned, &t.UnownedKeys)
	case outcome == unsettled:
		t.unsettled++
	case outcome == ambiguous:
		t.ambiguous++
	case h.partial:
		t.partial++
	}
	return nil
}

// show returns a key as a JSON object of its columns, or as a string if it has none
// that the table knows. Masked values stay masked.
func (r *round) show(t *table, key []byte) json.RawMessage {
	columns, err := r.Decoder.DecodeKey(t.sent, key)
	if err != nil {
		return quote(key, false)
	}
	var shown []byte
	if shard, _ := r.Decoder.ShardOf(key); shard != "" && shard != t.Shard { // DecodeKey has read the key
		shown = append([]byte(`,"__shard":`), quote([]byte(shard), false)...)
	}
	for _, c := range columns {
		column := &t.sent.Columns[c.Index]
		shown = append(append(append(shown, ','), quote([]byte(column.Name), false)...), ':')
		if column.Type <= change.Double && json.Valid(c.Text) {
			shown = append(shown, c.Text...)
		} else {
			shown = append(shown, quote(c.Text, column.Type >= change.Binary)...)
		}
	}
	shown[0] = '{'
	return append(shown, '}')
}

func quote(text []byte, binary bool) []byte {
	if binary || !utf8.Valid(text) {
		return []byte(`"0x` + hex.EncodeToString(text) + `"`)
	}
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(string(text)) // a string cannot fail
	return bytes.TrimSpace(quoted.Bytes())
}

// conclude gives the table its verdict.
func (t *table) conclude() {
	switch {
	case t.Verdict != "":
		return
	case t.err != nil:
		t.dismiss(Unproven, t.err.Error())
		return
	case t.ambiguous > 0:
		t.dismiss(Unproven, "several rows have the same key in the topic, so the topic cannot be compared with the table")
		return
	case t.Missing+t.Stale+t.Extra > 0:
		t.Verdict = Different
	case t.lost+t.Unowned > 0:
		t.Verdict = Unproven
	default:
		t.Verdict = Equal
	}
	for _, keys := range [][]json.RawMessage{t.MissingKeys, t.StaleKeys, t.ExtraKeys, t.UnownedKeys} {
		slices.SortFunc(keys, func(a, b json.RawMessage) int { return cmp.Or(len(a)-len(b), bytes.Compare(a, b)) })
	}
	if t.Verdict == Different && t.onReplica {
		t.Notes = append(t.Notes, "the rows were read from the replica in snapshot.url; if --from-source finds them equal, the replica has drifted")
	}
	t.note(t.lost, "rows that the topic lacks", "retention has removed the topic's oldest records, "+
		"so no proof is possible; set the topic's cleanup.policy to compact, and take a snapshot")
	t.note(t.Unowned, "keys that the table lacks and that this stream is not known to have written",
		"they may be another stream's live rows, so a repair never deletes them; "+vouchAdvice)
	t.note(t.overwritten, "missing or stale keys whose last message this stream is not known to have written",
		"a repair overwrites that message with this table's row; streams that share a topic need distinct keys")
	t.note(t.foreign, "records that are not in the sink's format", "each counts as a wrong row of its key")
	t.note(t.partial, "rows compared in part", "their messages lack columns that were added later, or that the binlog left out")
	t.note(t.unsettled, "keys not compared", "the stream sent them again while the table was being read")
}

func (t *table) note(count uint64, what, why string) {
	if count > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: %d (%s)", what, count, why))
	}
}
