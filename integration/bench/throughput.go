package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// These are the intervals for polling the source (has the run begun?) and the destination (how
	// far is it?).
	sourcePoll      = 4 * time.Millisecond
	destinationPoll = 20 * time.Millisecond
	// stillness is the time without progress that ends a run that has delivered enough.
	stillness = 800 * time.Millisecond
)

// An entry is a contender's place in a race.
type entry struct {
	contender
	job
	runs int
}

// race lets the entries take turns, so that a slow minute on the machine affects all of them.
func (s *stage) race(entries ...entry) {
	rounds := 0
	for _, e := range entries {
		rounds = max(rounds, s.runsOf(e.contender, e.runs))
	}
	for round := range rounds {
		for _, e := range entries {
			if round < s.runsOf(e.contender, e.runs) {
				s.try(e.name, func(s *stage) { s.record(e.name, s.deliver(e.contender, e.job, s.newMessages())) })
			}
		}
	}
}

// runsOf applies the flags to a section's usual number of runs. It is 0 for a contender that is left out.
func (s *stage) runsOf(c contender, usual int) int {
	switch {
	case !s.contenders.MatchString(c.name) || c.released && s.release == "":
		return 0
	case c.peer:
		return cmp.Or(s.peerRuns, s.runs, usual)
	}
	return cmp.Or(s.runs, usual)
}

// repeat calls measure for each run of a measurement that is not a race.
func (s *stage) repeat(name string, usual int, measure func(*stage)) {
	for range s.runsOf(contender{name: name}, usual) {
		s.try(name, measure)
	}
}

// warmBroker has a new broker compile its code, on the first workload that has rows.
func (s *stage) warmBroker() {
	const runs = 4
	if s.warm || s.Whole.Rows == 0 {
		return
	}
	s.warm = true
	for range runs {
		s.try("warming up the broker", func(s *stage) {
			stream := s.stream(job{part: s.Whole})
			s.addKafkaSink(stream)
			stream.CatchUp()
		})
	}
}

// warmUp is a run that does not count, to warm up the JVMs and the caches.
func (s *stage) warmUp(c contender, j job) {
	if s.runsOf(c, 1) > 0 {
		s.try("warming up "+c.name, func(s *stage) { s.t.Log(s.deliver(c, j, s.newMessages())) })
	}
}

// deliver measures one run: from the contender's request for the rows to the
// moment at which the last is readable. Its start-up is left out.
func (s *stage) deliver(c contender, j job, to destination) figures {
	before := s.conn.Value("SELECT MAX(id) FROM information_schema.processlist")
	p := c.start(s, j)
	least := j.Rows
	if c.cold {
		least = j.Transactions // Canal packs a statement's rows into few messages.
	}
	readings := s.follow(p, to, s.awaitRequest(p, j, to, before), least)
	peak := peakMiB(s.t, p.pid)

	rowsBefore := s.verify(to, j.tally, c)
	from, last, rows := readings[0], readings[len(readings)-1], j.Rows
	if c.cold {
		warm := slices.IndexFunc(readings, func(r reading) bool { return rowsBefore[r.progress] >= j.Rows/2 })
		from = readings[max(0, min(warm, len(readings)-2))]
		rows -= rowsBefore[from.progress]
	}
	result := figuresBetween(from, last, rows)
	result[memory] = peak
	return result
}

// awaitRequest returns the last reading from before the source saw the contender
// ask for the rows. Only sessions with an id above before are the contender's.
func (s *stage) awaitRequest(p process, j job, to destination, before string) reading {
	const query = "SELECT COUNT(*) FROM information_schema.processlist WHERE id > ? AND (command LIKE 'Binlog Dump%' OR ? AND info LIKE 'SELECT `id`, %')"
	began := s.read(p.pid)
	for deadline, polls := began.at.Add(patience), 1; began.at.Before(deadline); polls++ {
		now := s.read(p.pid)
		if s.conn.Value(query, before, j.snapshot) != "0" {
			return began
		}
		began = now
		if polls%500 == 0 {
			p.check()
			if to.progress() > 0 {
				s.t.Fatal("messages came before the source was seen to be asked for them")
			}
		}
		time.Sleep(sourcePoll)
	}
	s.t.Fatal("the source was not asked for the rows")
	return began
}

// follow returns began, and a reading for each time that the destination was seen to advance.
func (s *stage) follow(p process, to destination, began reading, least int) []reading {
	readings := []reading{began}
	for {
		time.Sleep(destinationPoll)
		last := readings[len(readings)-1]
		switch progress, still := to.progress(), time.Since(last.at); {
		case progress > last.progress:
			now := s.read(p.pid)
			now.progress = progress
			readings = append(readings, now)
		case still > stillness && progress >= int64(least):
			return readings
		case still > patience:
			p.check()
			s.t.Fatalf("stalled after about %d of %d messages", progress, least)
		}
	}
}

// verify fails unless the destination holds just what was written. For a cold contender
// it returns how many rows came before each message, and before the end.
func (s *stage) verify(to destination, written tally, c contender) (rowsBefore []int) {
	var delivered tally
	count := tallyOf
	if c.binary {
		count, written.IDs = func([]byte) tally { return tally{Rows: 1} }, 0
	}
	to.each(func(record *kgo.Record) {
		if c.cold {
			rowsBefore = append(rowsBefore, delivered.Rows)
		}
		delivered = delivered.plus(count(record.Value))
	})
	if !delivered.matches(written) {
		s.t.Fatalf("delivered %+v of %+v", delivered, written)
	}
	return append(rowsBefore, delivered.Rows)
}

// firstMessage measures the time from launching a program to its first readable message.
func (s *stage) firstMessage(c contender) {
	s.try(c.name, func(s *stage) {
		to, launched := s.newMessages(), time.Now()
		p := c.start(s, job{part: s.Tail})
		for to.progress() == 0 {
			time.Sleep(destinationPoll)
			if time.Since(launched) > patience {
				p.check()
				s.t.Fatal("no message")
			}
		}
		s.record(c.name, figures{firstMessage: time.Since(launched).Seconds()})
	})
}
