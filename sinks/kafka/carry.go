package kafka

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

var _ sinks.Carrier = (*KafkaSender)(nil)

// Home implements sinks.Carrier.
func (s *KafkaSender) Home() sinks.Home {
	config := &s.sink.config
	home := sinks.Home{Sink: config.Name, Type: "kafka", Store: s.sink.state.Name, TransactionalID: config.TransactionalID}
	if dir := config.Fallback.Dir; dir != "" {
		absolute, _ := filepath.Abs(dir) // empty on an error
		home.Fallback = cmp.Or(absolute, dir)
	}
	return home
}

// configAt returns a copy of the sink's configuration that keeps its state at home.
func (s *KafkaSender) configAt(home sinks.Home) *Config {
	config := s.sink.config
	config.Name, config.StateTopic = home.Sink, home.Store
	config.TransactionalID, config.Fallback.Dir = home.TransactionalID, home.Fallback
	return &config
}

// Survey implements sinks.Carrier. Besides the hints, it reads the topics whose names
// look like the stream's state topics. It needs no extra ACL, because brokers list only
// the topics that the user has some permission on.
func (s *KafkaSender) Survey(ctx context.Context, hints []sinks.Home) (found []sinks.Resident, err error) {
	err = s.sink.brokers.Once(ctx, func(l *broker.Link) error {
		sinkOf, err := s.listStateTopics(l)
		if err != nil {
			return err
		}
		for _, hint := range hints {
			if former, err := newSink(s.configAt(hint), s.sink.env); err == nil {
				sinkOf[former.state.Name] = hint.Sink
			}
		}
		own := s.sink.state.Name
		sinkOf[own] = s.Name()
		for _, topic := range slices.Sorted(maps.Keys(sinkOf)) {
			resident, err := s.residentOf(l, topic)
			switch {
			case err != nil && (topic == own || l.Context().Err() != nil):
				return err
			case err != nil:
				found = append(found, sinks.Resident{Home: sinks.Home{Sink: sinkOf[topic], Type: "kafka", Store: topic}})
			case resident.Checkpoint != nil:
				found = append(found, resident)
			}
		}
		return nil
	})
	return found, err
}

// listStateTopics returns the topics that have the default state topic name of some
// sink of this stream, each with that sink's name.
func (s *KafkaSender) listStateTopics(l *broker.Link) (map[string]string, error) {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(l.Context(), l.Client())
	if err != nil {
		return nil, fmt.Errorf("listing Kafka's topics: %w", err)
	}
	l.Progress()
	prefix, sinkOf := "_millrace."+routing.Escape(s.sink.env.Stream)+".", map[string]string{}
	for _, topic := range response.Topics {
		if topic.Topic != nil && strings.HasPrefix(*topic.Topic, prefix) {
			sinkOf[*topic.Topic] = strings.TrimPrefix(*topic.Topic, prefix)
		}
	}
	return sinkOf, nil
}

// residentOf reads a state topic. The result has a checkpoint only if the topic has one
// for this stream.
func (s *KafkaSender) residentOf(l *broker.Link, name string) (sinks.Resident, error) {
	topic := s.sink.state
	topic.Name = name
	log, state, err := topic.Read(l)
	if err != nil || log == nil {
		return sinks.Resident{}, err
	}
	claim, err := log.LastClaim()
	if err != nil || claim.Stream != s.sink.env.Stream {
		return sinks.Resident{}, err
	}
	return sinks.Resident{Home: sinks.Home{Sink: claim.Sink, Type: "kafka", Store: name}, Checkpoint: state.Checkpoint()}, nil
}

// Carry implements sinks.Carrier. It first runs the former sink once more. That fences
// the sink's last process, settles its open transaction and drains its fallback. Carry
// then copies the state records to this sink's state topic and erases the originals, so
// that a sink with the former name cannot resume from them.
func (s *KafkaSender) Carry(ctx context.Context, home sinks.Home, env sinks.Env) error {
	sender, err := s.configAt(home).NewSender(env)
	if err != nil {
		return err
	}
	former := sender.(*KafkaSender)
	if _, err = former.Start(ctx); err == nil {
		err = former.Flush(ctx)
	}
	if err := errors.Join(err, former.Stop()); err != nil {
		return fmt.Errorf("as sink %s: %w", home.Sink, err)
	}
	return s.sink.brokers.Once(ctx, func(l *broker.Link) error {
		from, last, err := former.sink.state.ReadSettled(l, false)
		switch {
		case err != nil:
			return err
		case from == nil || !from.HasCheckpoint():
			return fmt.Errorf("state topic %s has no checkpoint", home.Store)
		case former.sink.state.Name == s.sink.state.Name:
			return from.Claim(s.claimAs(s.Name()), last)
		}
		to, last, err := s.sink.state.ReadSettled(l, s.sink.config.CreateTopics)
		switch {
		case err != nil:
			return err
		case to == nil:
			return s.sink.state.Missing()
		case to.HasCheckpoint() || last.ID != "" && last.Stream != env.Stream:
			return fmt.Errorf("state topic %s is in use by sink %q of stream %q", s.sink.state.Name, last.Sink, last.Stream)
		}
		if err := from.CopyTo(to, s.claimAs(s.Name())); err != nil {
			return err
		}
		return errors.Join(from.Erase(s.claimAs(home.Sink)), from.DropRequests())
	})
}

// Drop implements sinks.Carrier. It empties the former state topic, because a sink's ACLs
// do not allow deleting it. If only the fallback has moved, the checkpoint stays.
func (s *KafkaSender) Drop(ctx context.Context, home sinks.Home, env sinks.Env) error {
	former, err := newSink(s.configAt(home), env)
	if err != nil {
		return err
	}
	queue, err := segment.OpenQueue(former.fallbackDir(), "state topic "+former.state.Name, 0)
	if err != nil {
		return fmt.Errorf("opening the fallback: %w", err)
	}
	if err := errors.Join(queue.Clear(), queue.Close()); err != nil {
		return fmt.Errorf("emptying the fallback: %w", err)
	}
	owner := home.Sink
	if former.state.Name == s.sink.state.Name {
		if owner == s.Name() {
			return nil
		}
		owner = s.Name()
	}
	return s.sink.brokers.Once(ctx, func(l *broker.Link) error {
		log, last, err := former.state.ReadSettled(l, false)
		if err != nil || log == nil || last.Stream != env.Stream || last.Sink != home.Sink {
			return err
		}
		return errors.Join(log.Erase(s.claimAs(owner)), log.DropRequests())
	})
}

func (s *KafkaSender) claimAs(sink string) statetopic.Claim {
	return statetopic.NewClaim(rand.Text(), s.sink.env.Stream, sink)
}
