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

// The reasons for which the sender stops a stream. None discards anything, and each
// error's text says how to go on.
var (
	// ErrReplaced says that another process has claimed the stream.
	ErrReplaced = delivery.ErrReplaced
	// ErrStateLost says that the state topic is gone, or behind the local checkpoint.
	ErrStateLost = delivery.ErrStateLost
	// ErrKafkaBehind says that Kafka's checkpoint lies before the start of the fallback.
	ErrKafkaBehind = delivery.ErrKafkaBehind
	// ErrStaleSnapshot says that another process has gone on without the fallback, and
	// that one of the two has copied rows that the other has not.
	ErrStaleSnapshot = delivery.ErrStaleSnapshot
	// ErrSeqUsed says that another process has used the seq of records in the fallback.
	ErrSeqUsed = delivery.ErrSeqUsed

	// ErrStateUnusable says that the state topic is damaged, wrongly set up, or another sink's.
	ErrStateUnusable = statetopic.ErrUnusable
	// ErrNewerState says that a later version of Millrace wrote the state topic or the local checkpoint.
	ErrNewerState = versioned.ErrNewer
	// ErrRecordsLost says that a topic no longer has records that were delivered.
	ErrRecordsLost = txn.ErrRecordsLost
	// ErrRejected says that the cluster will not do what the configuration asks for.
	ErrRejected = broker.ErrRejected
	// ErrLocalDamaged says that the local checkpoint or the fallback cannot be read.
	ErrLocalDamaged = errors.New("a local file is damaged")
)

// explain words a stop that the core has decided on. Last is the claim in force.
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

// unreadableFallback leaves an error alone that may pass.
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
