package delivery

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// This file models what feeds the sink: a binlog, a snapshot and the pipeline.
// Its checkpoints and records are real ones.

const serverUUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562"

// set has a bit for each row of the binlog, or for each stage of the snapshot.
type set uint8

func (s set) has(i int) bool         { return s>>i&1 == 1 }
func (s set) containsAll(t set) bool { return t&^s == 0 }
func below(n int) set                { return 1<<n - 1 }

// source is a binlog and a snapshot.
type source struct {
	rows []binlogRow
	// orders lists the rows as each server has logged them.
	orders [][]int
	// stages has a byte for each step of the snapshot's progress: a capital letter
	// copies the row with that key, a small one repairs it, and "-" sends nothing.
	stages string
	gtids  bool

	checkpoints map[point]*change.Checkpoint
	ids         map[*change.Checkpoint]int
	texts       map[string]int
	points      []point
	batches     map[cut]*change.Batch
	records     []record
	recordIDs   map[record]int
}

type binlogRow struct {
	key       byte // "." in a table that is not captured
	tx, index int
}

// newSource takes transactions as words, each letter of which changes that key.
// With failover, a second server has committed the first two in the other order.
func newSource(transactions, stages string, gtids, failover bool) *source {
	s := &source{
		stages: stages, gtids: gtids, checkpoints: map[point]*change.Checkpoint{}, texts: map[string]int{},
		ids: map[*change.Checkpoint]int{nil: 0}, points: []point{{}}, batches: map[cut]*change.Batch{}, recordIDs: map[record]int{},
	}
	var byTx [][]int
	for tx, keys := range strings.Fields(transactions) {
		byTx = append(byTx, nil)
		for index, key := range []byte(keys) {
			byTx[tx], s.rows = append(byTx[tx], len(s.rows)), append(s.rows, binlogRow{key, tx, index})
		}
	}
	addServer := func() {
		var order []int
		for _, rows := range byTx {
			order = append(order, rows...)
		}
		s.orders = append(s.orders, order)
	}
	addServer()
	if failover {
		byTx[0], byTx[1] = byTx[1], byTx[0]
		addServer()
	}
	return s
}

func (s *source) where(is func(binlogRow) bool) (rows set) {
	for i, row := range s.rows {
		if is(row) {
			rows |= 1 << i
		}
	}
	return rows
}

func (s *source) ofKey(key byte) set { return s.where(func(r binlogRow) bool { return r.key == key }) }
func (s *source) ofTx(tx int) set    { return s.where(func(r binlogRow) bool { return r.tx == tx }) }
func (s *source) captured() set      { return s.where(func(r binlogRow) bool { return r.key != '.' }) }

// copies returns the stages before progress that send a record.
func (s *source) copies(progress int) (stages set) {
	for i := range progress {
		if s.stages[i] != '-' {
			stages |= 1 << i
		}
	}
	return stages
}

// point is the meaning of a checkpoint.
type point struct {
	server        int
	rows          set
	progress      int
	seq, firstSeq uint64
}

func position(place int) change.Position {
	return change.Position{File: "binlog.000001", Offset: uint64(place + 1)}
}

func (s *source) transaction(server, tx int) *change.Transaction {
	for place, row := range s.orders[server] {
		if s.rows[row].tx == tx {
			t := &change.Transaction{Position: position(place), End: position(place + bits.OnesCount8(uint8(s.ofTx(tx)))).Offset}
			if s.gtids {
				t.GTID = change.GTID{Source: serverUUID, Number: uint64(tx + 2)}
			}
			return t
		}
	}
	panic("no such transaction")
}

func (s *source) checkpoint(p point) *change.Checkpoint {
	if c := s.checkpoints[p]; c != nil {
		return c
	}
	c := &change.Checkpoint{Server: strconv.Itoa(p.server), Position: position(0), Seq: p.seq, FirstSeq: p.firstSeq}
	if s.gtids {
		c.GTIDs.Add(change.GTID{Source: serverUUID, Number: 1})
	}
	if p.progress > 0 {
		c.Snapshot = []byte(strconv.Itoa(p.progress))
	}
	for _, i := range s.orders[p.server] {
		if s.rows[i].index > 0 {
			continue
		}
		tx, rows := s.transaction(p.server, s.rows[i].tx), s.ofTx(s.rows[i].tx)
		if done := uint64(bits.OnesCount8(uint8(p.rows & rows))); p.rows.containsAll(rows) {
			if s.gtids {
				c.GTIDs.Add(tx.GTID)
			}
			if c.Position == tx.Position {
				c.Position.Offset = tx.End
			}
		} else if done > 0 {
			c.Partial = &change.Partial{Position: tx.Position, GTID: tx.GTID, Tables: []change.TableRows{{Rows: done}}}
		}
	}
	s.checkpoints[p] = c
	return c
}

// id numbers checkpoints by content. It is 0 for nil.
func (s *source) id(c *change.Checkpoint) int {
	if id, known := s.ids[c]; known {
		return id
	}
	text, _ := json.Marshal(c)
	if s.texts[string(text)] == 0 {
		p := point{seq: c.Seq, firstSeq: c.FirstSeq}
		p.server, _ = strconv.Atoi(c.Server)
		p.progress, _ = strconv.Atoi(string(c.Snapshot))
		p.rows = s.where(func(r binlogRow) bool {
			return c.Holds(&change.Record{Op: change.Update, Tx: s.transaction(p.server, r.tx), Row: uint64(r.index)})
		})
		s.texts[string(text)], s.points = len(s.points), append(s.points, p)
	}
	s.ids[c] = s.texts[string(text)]
	return s.ids[c]
}

func (s *source) point(c *change.Checkpoint) point { return s.points[s.id(c)] }

// record is the meaning of a change.Record, whose Timestamp indexes source.records.
type record struct {
	row, stage int // one of them is -1
	seq        uint64
	after      set // the changes that a copied row includes
}

func (s *source) record(r *change.Record) record { return s.records[r.Timestamp] }

func (s *source) add(batch *change.Batch, meaning record, r change.Record) {
	if _, known := s.recordIDs[meaning]; !known {
		s.recordIDs[meaning], s.records = len(s.records), append(s.records, meaning)
	}
	r.Timestamp = int64(s.recordIDs[meaning])
	batch.Records = append(batch.Records, r)
}

// cut chooses a batch. Its steps are "c" for the next change and "s" for the next
// stage of the snapshot.
type cut struct {
	from  point
	steps string
	// end holds the rows that the source is known to have committed. A chunk
	// enters the stream only after them.
	end set
}

// batch returns nil if the stream cannot take those steps.
func (s *source) batch(c cut) *change.Batch {
	batch, known := s.batches[c]
	if !known {
		batch = s.read(c)
		s.batches[c] = batch
	}
	return batch
}

func (s *source) read(c cut) *change.Batch {
	batch, at := &change.Batch{}, c.from
	at.firstSeq = at.seq
	for _, step := range c.steps {
		if step == 'c' && !s.readChange(batch, &at) || step == 's' && !s.readStage(batch, &at, c.end) {
			return nil
		}
	}
	at.seq++
	batch.Checkpoint = s.checkpoint(at)
	return batch
}

func (s *source) readChange(batch *change.Batch, at *point) bool {
	for _, i := range s.orders[at.server] {
		if row := s.rows[i]; !at.rows.has(i) {
			at.rows |= 1 << i
			if row.key != '.' {
				r := change.Record{Op: change.Update, Tx: s.transaction(at.server, row.tx), Row: uint64(row.index)}
				s.add(batch, record{row: i, stage: -1, seq: at.seq}, r)
				at.seq++
			}
			return true
		}
	}
	return false
}

func (s *source) readStage(batch *change.Batch, at *point, end set) bool {
	here := s.checkpoint(*at)
	if at.progress == len(s.stages) || here.Partial != nil {
		return false
	}
	if stage := s.stages[at.progress]; stage != '-' {
		if !at.rows.containsAll(end) {
			return false
		}
		r := change.Record{Op: change.Read, Tx: &change.Transaction{Position: here.Position}}
		if stage >= 'a' {
			r.Op, r.Tx.End = change.Delete, here.Position.Offset
		}
		s.add(batch, record{row: -1, stage: at.progress, seq: at.seq, after: at.rows}, r)
		at.seq++
	}
	at.progress++
	return true
}

func (s *source) describe(c *change.Checkpoint) string {
	if c == nil {
		return "none"
	}
	p := s.point(c)
	return fmt.Sprintf("{server %d, rows %0*b, progress %d, seq %d jumps + %d}", p.server, len(s.rows), p.rows, p.progress, p.seq/SeqJump, p.seq%SeqJump)
}
