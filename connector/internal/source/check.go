package source

import (
	"context"
	"errors"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// CheckDump requests the start of the binlog, whatever the server's settings, and returns the
// server's error, if any.
func CheckDump(ctx context.Context, dialer mysqlconn.Dialer) error {
	conn, err := dialer.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	binlog, err := conn.Dump(mysqlconn.DumpRequest{Explain: func(refusal *mysql.MyError) error { return dumpError(refusal, 0) }})
	if err == nil {
		_, _, err = binlog.Next(nil)
	}
	return err
}

// CheckStart fails if a stream could not begin at start.
func (s *Source) CheckStart(ctx context.Context, start Start) error {
	_, err := s.locate(ctx, start, nil)
	return err
}

// CheckResume fails if a stream could not resume from a checkpoint. It does not connect as a
// replica, so it disconnects no replica and acknowledges nothing.
func (s *Source) CheckResume(ctx context.Context, from change.Checkpoint) error {
	if err := s.CheckDelivered(ctx, &from); err != nil {
		return err
	}
	stream, err := s.readFrom(ctx, beforePrepared(from), false)
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, _, err := stream.Next(nil); !errors.Is(err, io.EOF) { // MariaDB reports the error only at the first read
		return err
	}
	return nil
}
