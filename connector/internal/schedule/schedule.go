// Package schedule has a running stream verify itself. The schedule is stored in the
// mailbox that carries snapshot requests, so it follows the stream to any machine.
package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/connector/internal/verify"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// turn is held during an attempt. The streams of a process often share a source and
// always a disk, and come due together.
var turn = make(chan struct{}, 1)

// patience is how long a stream may stand still while an attempt waits for it.
const patience = 5 * time.Minute

// Scheduler verifies one stream.
type Scheduler struct {
	Spec *stream.Spec
	// Copying reports whether a snapshot is making progress. Its tables could not be compared.
	Copying func() bool
	// Show is told of each change of the status.
	Show func(*monitor.VerifyStatus)

	record record
}

// Run verifies until ctx ends. No error stops the stream.
func (s *Scheduler) Run(ctx context.Context) {
	for ctx.Err() == nil {
		err := s.follow(ctx)
		if ctx.Err() == nil {
			s.Spec.Log.Warn("the scheduled verification has failed, and will be tried again", "error", err)
			s.show(err)
			sleep(ctx, min(firstRest, s.Spec.Verify.Every))
		}
	}
}

// follow goes on from the stored record until an error.
func (s *Scheduler) follow(ctx context.Context) error {
	err := s.load(ctx)
	for err == nil {
		s.show(nil)
		sleep(ctx, time.Until(s.record.due(s.Spec.Verify.Every, time.Now())))
		for limit := time.Now().Add(s.Spec.Verify.Every); s.copying(ctx) && time.Now().Before(limit) && ctx.Err() == nil; {
			sleep(ctx, time.Second)
		}
		select {
		case turn <- struct{}{}:
			err = s.attempt(ctx)
			<-turn
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// copying also asks the sinks, because a snapshot ends there one commit later. The attempt reports any error.
func (s *Scheduler) copying(ctx context.Context) bool {
	if s.Copying() {
		return true
	}
	stored, err := admin.Snapshots(ctx, s.Spec)
	return err == nil && stored.State.Advancing()
}

func (s *Scheduler) attempt(ctx context.Context) error {
	captured, err := s.Spec.CapturedTables(ctx)
	if err != nil {
		return err
	}
	captured = slices.DeleteFunc(captured, func(name change.TableName) bool { return !s.Spec.Verify.Has(name) })
	if len(captured) == 0 {
		return errors.New("verify.tables matches no captured table")
	}
	tables := s.record.begin(captured, time.Now().UTC())
	if err := s.save(ctx); err != nil {
		return err
	}
	if tables == nil {
		last := s.record.Last
		s.Spec.Log.Info("the scheduled verification has finished",
			"equal", last.Equal, "different", last.Different, "unproven", last.Unproven, "skipped", last.Skipped, "repairs", last.Repairs)
		return nil
	}
	s.show(nil)
	results, err := s.compare(ctx, tables)
	if err != nil {
		s.record.Pass.Tried = time.Now().UTC()
	} else {
		s.record.Pass.done(tables, results)
	}
	return errors.Join(err, s.save(ctx))
}

func (s *Scheduler) compare(ctx context.Context, tables []change.TableName) (results []verify.Result, err error) {
	settings := s.Spec.Verify
	for _, sink := range s.Spec.Sinks {
		if admin.CheckVerifiable(sink, settings.Repair) != nil {
			continue
		}
		found, err := admin.Verify(ctx, s.Spec, admin.VerifyOptions{
			Only: tables, Sink: sink.Common().Name, Repair: settings.Repair, Timeout: patience, Streams: settings.Siblings,
		})
		if err != nil {
			return nil, err
		}
		results = append(results, found...)
	}
	for _, r := range results {
		if r.Verdict == verify.Different || r.Verdict == verify.Unproven {
			s.Spec.Log.Warn("the scheduled verification finds a table "+r.Verdict, "sender", r.Sink, "table", r.Table,
				"missing", r.Missing, "stale", r.Stale, "extra", r.Extra, "unowned", r.Unowned, "repairs", r.Repairs, "notes", r.Notes)
		}
	}
	return results, nil
}

// load asks the destination itself, as a running sender that began without Kafka would show no record.
func (s *Scheduler) load(ctx context.Context) error {
	loaded, err := stream.WithSinks(s.Spec, func(own *stream.Sinks) (record, error) {
		mailbox := own.Mailboxes()[0]
		if inspector, ok := mailbox.(sinks.Inspector); ok {
			if _, err := inspector.Inspect(ctx); err != nil {
				return record{}, err
			}
		}
		return parseRecord(mailbox.Requests()[recordID])
	})
	if err == nil {
		s.record = loaded
	}
	return err
}

func (s *Scheduler) save(ctx context.Context) error {
	body, err := json.Marshal(s.record)
	if err != nil {
		return err
	}
	_, err = stream.WithSinks(s.Spec, func(own *stream.Sinks) (struct{}, error) {
		return struct{}{}, own.Mailboxes()[0].Post(ctx, recordID, body)
	})
	return err
}

func (s *Scheduler) show(failure error) {
	every := s.Spec.Verify.Every
	status := &monitor.VerifyStatus{
		Interval: every.Seconds(), Running: s.record.Pass != nil, Due: s.record.due(every, time.Now().UTC()), Last: s.record.Last,
	}
	if failure != nil {
		status.Error = failure.Error()
	}
	s.Show(status)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
