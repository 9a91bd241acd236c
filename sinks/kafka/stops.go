package kafka

import (
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// The reasons for which the sender stops a stream. None of them discards data, and each
// error's text says how to recover.
var (
	// ErrReplaced means that another process has claimed the stream.
	ErrReplaced = delivery.ErrReplaced
	// ErrStateLost means that the state topic is missing, or is behind the local checkpoint.
	ErrStateLost = delivery.ErrStateLost
	// ErrKafkaBehind means that Kafka's checkpoint is before the start of the fallback.
	ErrKafkaBehind = delivery.ErrKafkaBehind
	// ErrStaleSnapshot means that another process continued the stream without the
	// fallback, and that only one of the two processes has snapshotted certain rows.
	ErrStaleSnapshot = delivery.ErrStaleSnapshot
	// ErrSeqUsed means that another process has already used the seq values of records in the fallback.
	ErrSeqUsed = delivery.ErrSeqUsed

	// ErrStateUnusable means that the state topic is damaged, misconfigured, or belongs to
	// another sink.
	ErrStateUnusable = statetopic.ErrUnusable
	// ErrNewerState means that a newer version of Millrace wrote the state topic or the local
	// checkpoint.
	ErrNewerState = versioned.ErrNewer
	// ErrRecordsLost means that a topic no longer has records that were delivered.
	ErrRecordsLost = txn.ErrRecordsLost
	// ErrRejected means that the cluster rejects something that the configuration requires.
	ErrRejected = broker.ErrRejected
	// ErrLocalDamaged means that the local checkpoint or the fallback cannot be read.
	ErrLocalDamaged = errors.New("a local file is damaged")
)

// explain adds details and recovery advice to a stop that the core has decided on. last
// is the current claim.
func (s *sink) explain(err error, last statetopic.Claim) error {
	stop, ok := errors.AsType[*delivery.StopError](err)
	if !ok {
		return err
	}
	held, expected := describe(stop.Held), describe(stop.Expected)
	switch {
	case errors.Is(err, ErrReplaced):
		return s.replaced(last)
	case errors.Is(err, ErrStateLost) && stop.Held == nil:
		err = fmt.Errorf("%w: %s has no checkpoint, but it had reached %s. Kafka has lost data, or this is a different cluster: "+
			"check brokers. To rebuild the topic from this machine's copy, run `millrace position restore`", err, s.state.Name, expected)
	case errors.Is(err, ErrStateLost):
		err = fmt.Errorf("%w: %s is at %s, but it had reached %s. Kafka has lost data, or this is a different cluster: check brokers. "+
			"To read the binlog again from %s, move %s aside. Later changes that are still in the topics will then be duplicated",
			err, s.state.Name, held, expected, held, s.localPath())
	case errors.Is(err, ErrKafkaBehind) && stop.Held == nil:
		err = fmt.Errorf("%w: state topic %s has no checkpoint, but the fallback continues from %s. Check brokers. "+
			"To rebuild the topic and send the fallback, run `millrace position restore`", err, s.state.Name, expected)
	case errors.Is(err, ErrKafkaBehind):
		err = fmt.Errorf("%w: state topic %s is at %s, but this machine continued from %s, so the changes in between would be lost. %s",
			err, s.state.Name, held, expected, s.withoutFallback())
	default:
		err = fmt.Errorf("%w: another process has advanced the stream to %s without this machine's fallback. %s", err, held, s.withoutFallback())
	}
	return sinks.Fatal(err)
}

func (s *sink) withoutFallback() string {
	return fmt.Sprintf("Nothing has been discarded. "+
		"To read the binlog again from Kafka's checkpoint, move %s aside and keep it until the stream has caught up", s.fallbackDir())
}

func (s *sink) replaced(by statetopic.Claim) error {
	return sinks.Fatal(fmt.Errorf("%w: a process on host %q has claimed it in state topic %s. If that process has exited, restart this one",
		ErrReplaced, by.Host, s.state.Name))
}

func (s *sink) notOurs(owner statetopic.Claim) error {
	return sinks.Fatal(fmt.Errorf("state topic %s %w: it belongs to sink %q of stream %q. Give this sink its own state_topic",
		s.state.Name, ErrStateUnusable, owner.Sink, owner.Stream))
}

func (s *sink) unreadableLocal(err error) error {
	if errors.Is(err, ErrNewerState) {
		return fmt.Errorf("%s: %w", s.localPath(), err)
	}
	return fmt.Errorf("%w: %s: %w. The file is only a copy of Kafka's checkpoint, "+
		"so it is safe to remove if `millrace position` shows a checkpoint in Kafka",
		ErrLocalDamaged, s.localPath(), err)
}

// unreadableFallback makes damage to the fallback fatal. It returns other errors
// unchanged, because they may be transient.
func (s *sink) unreadableFallback(err error) error {
	if !errors.Is(err, segment.ErrDamaged) {
		return err
	}
	return sinks.Fatal(fmt.Errorf("%w: %w. %s", ErrLocalDamaged, err, s.withoutFallback()))
}

func describe(c *change.Checkpoint) string {
	if c == nil {
		return "no checkpoint"
	}
	return c.Position.String()
}
