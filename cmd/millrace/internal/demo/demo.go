// Package demo runs the real pipeline and Kafka sender against a broker inside
// the process, and shows what a consumer of that broker reads.
package demo

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

//go:generate go run ./record shop.sql binlog $MYSQL_URL

//go:embed binlog
var recording embed.FS

// Options are what both demos take.
type Options struct {
	Out    io.Writer
	Log    *slog.Logger
	Tables []string
}

// Replay streams the recorded binlog and prints the topics and the checkpoint.
func Replay(ctx context.Context, options Options) (err error) {
	s, err := newStage(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.useRecording(); err != nil {
		return err
	}
	if err := s.config.Validate(); err != nil {
		return err
	}

	fmt.Fprintf(s.Out, "Streaming a small shop's binlog, recorded from MySQL 8.4, "+
		"to a Kafka broker\ninside this process (%s).\n", s.address)
	if err := connector.Run(ctx, s.config, connector.RunOptions{Log: s.Log, UntilCaughtUp: true}); err != nil || ctx.Err() != nil {
		return err
	}
	progress, err := connector.Positions(ctx, s.config)
	if err != nil {
		return err
	}
	messages, err := readUpTo(ctx, s.address, progress[0].Offsets)
	if err != nil {
		return err
	}
	fmt.Fprint(s.Out, "\nWhat a read_committed consumer finds, in commit order, at topic[partition]@offset:\n\n")
	printStory(s.Out, messages)
	if err := s.printCheckpoint(progress); err != nil {
		return err
	}
	_, err = fmt.Fprint(s.Out, "\nNext, with your own database:\n\n  millrace demo --source mysql://USER:PASSWORD@HOST:3306\n")
	return err
}

// Follow streams a live source and prints its messages until ctx is done.
func Follow(ctx context.Context, sourceURL string, options Options) (err error) {
	s, err := newStage(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	s.config.Source.URL = sourceURL
	if err := s.config.Validate(); err != nil {
		return err
	}

	fmt.Fprintf(s.Out, `A Kafka broker inside this process listens on %s. To read from it:

  kcat -C -b %[1]s -X isolation.level=read_committed -t %s.DATABASE.TABLE

`, s.address, streamName)
	group, groupCtx := errgroup.WithContext(ctx)
	watching, stopWatching := context.WithCancel(groupCtx)
	defer stopWatching()
	group.Go(func() error {
		defer stopWatching()
		return connector.Run(groupCtx, s.config, connector.RunOptions{Log: s.Log})
	})
	group.Go(func() error {
		if !s.awaitStart(watching) {
			return nil
		}
		fmt.Fprint(s.Out, "Change some rows, and their messages appear here. Ctrl-C ends the demo and drops the topics.\n\n")
		width := 0
		return watch(watching, s.address, func(m *message) {
			width = max(width, len(m.place()))
			m.print(s.Out, width)
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	progress, err := connector.Positions(context.WithoutCancel(ctx), s.config)
	if err != nil || progress[0].Checkpoint == nil {
		return err
	}
	return s.printCheckpoint(progress)
}

const streamName = "demo"

// stage is a broker, a temporary directory and a stream that lacks only its source.
type stage struct {
	Options
	broker  *kfake.Cluster
	address string
	dir     string
	config  connector.Config
}

func newStage(options Options) (*stage, error) {
	dir, err := os.MkdirTemp("", "millrace-demo-")
	if err != nil {
		return nil, err
	}
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the broker: %w", err), os.RemoveAll(dir))
	}
	s := &stage{Options: options, broker: broker, address: broker.ListenAddrs()[0], dir: dir, config: connector.DefaultConfig()}

	sink := sinks.NewConfig("kafka").(*kafka.Config)
	sink.Brokers, sink.Partitions = []string{s.address}, 3
	s.config.Name, s.config.StateDir = streamName, filepath.Join(dir, "state")
	s.config.Source.Tables, s.config.Sinks = options.Tables, []sinks.Config{sink}
	return s, nil
}

func (s *stage) close() error {
	s.broker.Close()
	return os.RemoveAll(s.dir)
}

func (s *stage) useRecording() error {
	s.config.Source.URL = "file://" + (&url.URL{Path: filepath.Join(s.dir, "binlog")}).EscapedPath()
	s.config.Source.Start = "earliest"
	return os.CopyFS(s.dir, recording)
}

// awaitStart waits for the first checkpoint, after which no change is missed. It
// reports false if ctx ends first.
func (s *stage) awaitStart(ctx context.Context) bool {
	for {
		if progress, err := connector.Positions(ctx, s.config); err == nil && progress[0].Checkpoint != nil {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (s *stage) printCheckpoint(progress []connector.SinkProgress) error {
	fmt.Fprint(s.Out, "\nThe checkpoint, committed in one Kafka transaction with the messages. "+
		"A restart\nresumes from here, on any machine:\n\n")
	return report.Text(s.Out, progress)
}
