package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const (
	writers       = 4
	latencyWindow = 5 * time.Second
	// warmWindows do not count: the JVMs, the broker's too, are compiling meanwhile.
	warmWindows = 2
)

// latency measures windows of one-row transactions at a steady pace: from the server's
// answer to the commit, to the moment at which a read_committed consumer has the row.
func (s *stage) latency(c contender, perSecond, windows int) {
	windows = s.runsOf(c, windows)
	if windows == 0 {
		return
	}
	s.try(c.name, func(s *stage) {
		from := s.committed(s.topics...)
		before := s.conn.Value("SELECT MAX(id) FROM information_schema.processlist")
		j := job{part: endOfBinlog(s.conn)}
		p := c.start(s, j)
		s.awaitRequest(p, j, topicsFrom{s, from}, before)
		consumer := s.consumer(from)
		var conns []*harness.Conn
		for range writers {
			conns = append(conns, s.server.Connect(s.t, database))
		}

		count := max(writers, int(float64(perSecond)*latencyWindow.Seconds()*min(s.scale, 1)))
		for window := range warmWindows + windows {
			first := int(number(s.t, s.conn.Value("SELECT IFNULL(MAX(id) + 1, 0) FROM "+s.table(0))))
			began := s.read(p.pid)
			var committed []time.Time
			var writing sync.WaitGroup
			writing.Go(func() { committed = s.writePaced(conns, first, count, time.Second/time.Duration(perSecond)) })
			arrived, err := receive(s.t.Context(), consumer, first, count)
			writing.Wait()
			p.check()
			must(s.t, err)
			if window < warmWindows {
				continue
			}
			delays := make([]float64, count)
			for i := range delays {
				delays[i] = arrived[i].Sub(committed[i]).Seconds() * 1000
			}
			result := figuresBetween(began, s.read(p.pid), count)
			result[rate] = float64(count) / slices.MaxFunc(committed, time.Time.Compare).Sub(began.at).Seconds()
			result[p50], result[p99] = percentile(delays, 50), percentile(delays, 99)
			s.record(c.name, result)
		}
	})
}

// writePaced inserts rows on a fixed schedule, and returns when each was committed.
func (s *stage) writePaced(conns []*harness.Conn, first, count int, interval time.Duration) []time.Time {
	committed, began := make([]time.Time, count), time.Now()
	var group sync.WaitGroup
	for writer, conn := range conns {
		group.Go(func() {
			for i := writer; i < count; i += len(conns) {
				time.Sleep(time.Until(began.Add(time.Duration(i) * interval)))
				if err := conn.Try(insertOrders(s.table(0), first+i, 1)); err != nil {
					s.t.Error(err)
					return
				}
				committed[i] = time.Now()
			}
		})
	}
	group.Wait()
	return committed
}

// receive returns when each of the rows first arrived.
func receive(ctx context.Context, consumer *kgo.Client, first, count int) ([]time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	arrived := make([]time.Time, count)
	for missing := count; missing > 0; {
		fetches := consumer.PollFetches(ctx)
		now := time.Now()
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			if i := tallyOf(record.Value).IDs - first; 0 <= i && i < count && arrived[i].IsZero() {
				arrived[i] = now
				missing--
			}
		}
	}
	return arrived, nil
}
