package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
)

// watchHeartbeats is the number of heartbeats between two checks of a server's replication state.
const watchHeartbeats = 5

// watched is a server's binlog stream, which ends if the server becomes a replica that does not log
// replicated changes. Nothing in the binlog would show that.
type watched struct {
	pipeline.Source
	// ctx ends with the stream. Its cause is the watcher's finding, if there is one.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (s *Server) watch(ctx context.Context, stream pipeline.Source) pipeline.Source {
	w := &watched{Source: stream}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	s.warnOfReplication(Replication{}, s.replication)
	s.lookForOldest(s.conn)
	go func() {
		if err := s.watchReplication(w.ctx); err != nil {
			w.cancel(err)
			stream.Close()
		}
	}()
	return w
}

func (w *watched) Next(dst []byte) ([]byte, bool, error) {
	dst, wantsAck, err := w.Source.Next(dst)
	if err != nil && errors.Is(context.Cause(w.ctx), ErrUnloggedReplica) {
		err = context.Cause(w.ctx)
	}
	return dst, wantsAck, err
}

func (w *watched) Close() {
	w.cancel(nil)
	w.Source.Close()
}

// watchReplication returns nil when ctx ends. A failed check is retried on a new connection.
// Detecting a lost server is left to the binlog stream.
func (s *Server) watchReplication(ctx context.Context) error {
	last, looked := s.replication, time.Now()
	for {
		if !backoff.Sleep(ctx, watchHeartbeats*s.options.Heartbeat) {
			return nil
		}
		var now Replication
		err := s.lend(ctx, func(conn *mysqlconn.Conn) (err error) {
			now, err = ReadReplication(conn, s.info, s.options.Captures)
			if err == nil && time.Since(looked) >= oldestHeartbeats*s.options.Heartbeat {
				s.lookForOldest(conn)
				looked = time.Now()
			}
			return err
		})
		switch {
		case err != nil:
		case !now.Logged && now.appliedSince(last):
			return now.unlogged()
		default:
			s.warnOfReplication(last, now)
			last = now
		}
	}
}

// warnOfReplication logs the warnings that are new.
func (s *Server) warnOfReplication(before, now Replication) {
	for _, warning := range now.Warnings() {
		if !slices.Contains(before.Warnings(), warning) {
			s.options.Log.Warn(warning, "source", s.dialer.Address.String())
		}
	}
}
