package source

import (
	"context"
	"errors"
	"io"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// CheckDump asks for the start of the binlog, whatever the server's settings, and
// returns the server's refusal, if any.
func (d Dialer) CheckDump(ctx context.Context) error {
	conn, err := d.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := new(Server).requestDump(conn, dumpRequest{}); err != nil {
		return err
	}
	_, _, err = (&dump{conn: conn, packets: conn.packetReader(4 << 10)}).Next(nil)
	return err
}

// CheckStart fails if a stream could not begin at a start.
func (s *Source) CheckStart(ctx context.Context, start Start) error {
	_, err := s.locate(ctx, start, nil)
	return err
}

// CheckResume fails if a stream could not go on from a checkpoint. It reads as no
// replica, so it displaces none and acknowledges nothing.
func (s *Source) CheckResume(ctx context.Context, from change.Checkpoint) error {
	if err := s.CheckDelivered(ctx, &from); err != nil {
		return err
	}
	stream, err := s.readFrom(ctx, beforePrepared(from), false)
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, _, err := stream.Next(nil); !errors.Is(err, io.EOF) { // MariaDB refuses only now
		return err
	}
	return nil
}
