package monitor

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
)

const factsInterval = time.Minute

// facts are the properties of a server that seldom change.
type facts struct {
	// skew is how far the server's clock is ahead of the local one.
	skew      time.Duration
	retention time.Duration
	known     bool // whether retention is known
}

// Streaming records that the binlog is being read. It also starts polling the server on a separate
// connection.
func (s *Stream) Streaming(address mysqlconn.Address, src *source.Source) {
	s.Probe(address, src)
	s.update(func(time.Time) { s.source.Connected, s.lost = true, false })
}

// Probe starts polling a server for its binlog position, whether or not the binlog is being read.
func (s *Stream) Probe(address mysqlconn.Address, src *source.Source) {
	s.update(func(time.Time) {
		s.stopProbe()
		s.source.Address, s.source.Server = address.String(), describe(src.Describe())
		if src.Server != nil {
			var ctx context.Context
			ctx, s.stopProbe = context.WithCancel(s.ctx)
			s.watchers.Go(func() { (&probe{stream: s, server: src.Server}).run(ctx) })
		}
	})
}

func describe(server pipeline.Server) string {
	product := "MySQL"
	if server.MariaDB {
		product = "MariaDB"
	}
	return fmt.Sprintf("%s %d.%d.%d", product, server.Version/10000, server.Version/100%100, server.Version%100)
}

// probe polls a server. Its failures do not affect the stream.
type probe struct {
	stream  *Stream
	server  *source.Server
	conn    *mysqlconn.Conn
	factsAt time.Time
}

func (p *probe) run(ctx context.Context) {
	defer p.disconnect()
	warned := false
	every(ctx, sampleInterval, func() {
		err := p.poll(ctx)
		if err != nil {
			p.disconnect()
		}
		if err != nil && !warned && ctx.Err() == nil {
			p.stream.config.Log.Warn("cannot read the source's binlog position; lag covers only the changes already read", "error", err)
		}
		warned = err != nil
	})
}

func (p *probe) disconnect() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}

func (p *probe) poll(ctx context.Context) (err error) {
	if time.Since(p.factsAt) > factsInterval {
		if err := p.learnFacts(ctx); err != nil {
			return err
		}
	}
	if p.conn == nil {
		if p.conn, err = p.server.Dial(ctx); err != nil {
			return err
		}
	}
	asked := time.Now()
	end, err := p.server.BinlogEnd(p.conn)
	if err != nil {
		return err
	}
	p.stream.sight(&sighting{end, asked})
	return nil
}

func (s *Stream) sight(seen *sighting) {
	s.update(func(now time.Time) {
		s.latest = seen
		for _, sink := range s.Sinks {
			sink.refresh(now)
		}
	})
}

// learnFacts opens its own connection, because source.ReadRetention leaves it unusable.
func (p *probe) learnFacts(ctx context.Context) error {
	p.disconnect()
	conn, err := p.server.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var f facts
	if f.skew, err = readSkew(conn); err != nil {
		return err
	}
	retention, err := source.ReadRetention(conn)
	if err != nil {
		return err
	}
	f.retention, f.known = retention.Kept, retention.Known
	p.factsAt = time.Now()
	p.stream.update(func(time.Time) { p.stream.facts = f })
	return nil
}

// readSkew returns the smallest clock difference that is consistent with the server's answer.
func readSkew(conn *mysqlconn.Conn) (time.Duration, error) {
	asked := time.Now()
	row, err := conn.QueryRow("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)", 1)
	if err != nil {
		return 0, err
	}
	micros, err := strconv.ParseInt(row[0], 10, 64)
	theirs := time.UnixMicro(micros)
	return max(time.Until(theirs), 0) + min(theirs.Sub(asked), 0), err
}
