package snapshot

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// requestVersion is written only for a sweep, which a reader of version 1 would take for a snapshot.
const requestVersion = 2

// MaxKeys is the most keys that a request may name, because its job is stored
// with each batch until it is done.
const MaxKeys = 500

// Request asks the process that runs a stream to start a job, or to cancel all jobs.
type Request struct {
	Version int  `json:"version"`
	Cancel  bool `json:"cancel,omitempty"`
	// These are as in Job.
	Tables []string         `json:"tables,omitempty"`
	Only   change.TableName `json:"only,omitzero"`
	Where  string           `json:"where,omitempty"`
	Keys   []Key            `json:"keys,omitempty"`
	// Sweep, if set, asks for no job, but for a sweep of Only at the sink of this name.
	Sweep string `json:"sweep,omitempty"`
	// Vouched is as in Sweep.
	Vouched map[string]map[int32]int64 `json:"vouched,omitempty"`
}

// Post stores a request in a mailbox, and returns the id that its job will have. Ids sort by time.
func Post(ctx context.Context, mailbox sinks.Mailbox, request Request) (id string, err error) {
	request.Version = 1
	if request.Sweep != "" {
		request.Version = requestVersion
	}
	body, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	id = time.Now().UTC().Format("20060102T150405.000000Z-") + rand.Text()[:4]
	return id, mailbox.Post(ctx, id, body)
}

// ReservedPrefix starts the ids of mailbox records that are not snapshot requests.
const ReservedPrefix = "stream-"

// Waiting returns the snapshot requests in a mailbox, by id.
func Waiting(mailbox sinks.Mailbox) map[string][]byte {
	requests := maps.Clone(mailbox.Requests())
	maps.DeleteFunc(requests, func(id string, _ []byte) bool { return strings.HasPrefix(id, ReservedPrefix) })
	return requests
}

// ParseRequest reads what Post stored.
func ParseRequest(body []byte) (request Request, err error) {
	err = json.Unmarshal(body, &request)
	if request.Version > requestVersion || err == nil && request.Version < 1 {
		err = fmt.Errorf("it has version %d and this Millrace reads up to %d", request.Version, requestVersion)
	}
	return request, err
}

// Job returns the job that the request asks for.
func (r Request) Job(id string) Job {
	return Job{ID: id, Scope: Scope{Tables: r.Tables}, Only: r.Only, Where: r.Where, Keys: r.Keys}
}

// handle applies a request, at most once. It leaves a sweep to the caller.
func (s *State) handle(id string, body []byte) (isNewSweep bool) {
	if slices.Contains(s.Handled, id) {
		return false
	}
	s.Handled = latest(append(s.Handled, id))
	request, err := ParseRequest(body)
	job := request.Job(id)
	if err == nil {
		err = job.compile()
	}
	switch {
	case err != nil:
		s.Failures = latest(append(s.Failures, Failure{ID: id, Error: "cannot read the request: " + err.Error()}))
	case request.Cancel:
		s.Jobs, s.Sweeps = nil, nil
	case request.Sweep != "":
		return true
	default:
		s.Jobs = append(s.Jobs, job)
	}
	return false
}

// AwaitsSweep reports whether one of a mailbox's requests is for a sweep, and has yet to be handled.
func (s *State) AwaitsSweep(requests map[string][]byte) bool {
	for id, body := range requests {
		if request, _ := ParseRequest(body); request.Sweep != "" && !slices.Contains(s.Handled, id) {
			return true
		}
	}
	return false
}

type letter struct {
	id      string
	body    []byte
	mailbox sinks.Mailbox
}

// letters returns the requests that this copier has not accepted yet, oldest first.
func (c *Copier) letters() []letter {
	found := map[string]letter{}
	for _, mailbox := range c.Mailboxes {
		for id, body := range Waiting(mailbox) {
			if !c.taken[id] {
				found[id] = letter{id, body, mailbox}
			}
		}
	}
	var letters []letter
	for _, id := range slices.Sorted(maps.Keys(found)) {
		letters = append(letters, found[id])
	}
	return letters
}

// pollInterval is how often the mailboxes are polled.
const pollInterval = 250 * time.Millisecond

// receive accepts requests as they arrive.
func (c *Copier) receive(ctx context.Context, merger *pipeline.Merger) error {
	for {
		select {
		case <-time.After(pollInterval):
		case <-c.finished:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := c.takeWaiting(ctx, merger); err != nil {
			return err
		}
	}
}

// takeWaiting turns requests into jobs. A request is removed only after its job is durable
// everywhere, and Handled prevents accepting it twice in between.
func (c *Copier) takeWaiting(ctx context.Context, merger *pipeline.Merger) error {
	for {
		letters := c.letters()
		next := c.choose(letters)
		if next == nil {
			return c.setBacklog(ctx, merger, len(letters) > 0)
		}
		switch err := c.take(ctx, merger, next); {
		case mysqlconn.IsLost(err):
			backoff.Sleep(ctx, time.Second)
		case err != nil:
			return err
		default:
			c.taken[next.id] = true
			c.remove(ctx, next)
		}
	}
}

func (c *Copier) take(ctx context.Context, merger *pipeline.Merger, l *letter) (err error) {
	// A request refers to the server's current tables, whose creation the stream may not have read
	// yet.
	var end *change.Checkpoint
	request, _ := ParseRequest(l.body)
	if !request.Cancel {
		if end, err = c.conns.binlogEnd(); err != nil {
			return err
		}
	}
	// A backdated window would omit rows that were sent before this request asked for them again.
	if c.Replica != nil && !request.Cancel && request.Keys == nil && request.Sweep == "" {
		if err := merger.DropJournal(ctx, end); err != nil {
			return err
		}
	}
	return c.update(ctx, merger, end, func() {
		for destination, state := range c.states {
			if state.handle(l.id, l.body) && request.Sweep == c.Sweeper.Name(destination) {
				c.requestSweep(state, request)
			}
		}
		if request.Cancel {
			c.epoch++
		}
	})
}

// choose returns the oldest request that can be accepted now. Requests with keys wait in the
// mailbox for their turn, which keeps checkpoints small.
func (c *Copier) choose(letters []letter) *letter {
	c.mu.Lock()
	defer c.mu.Unlock()
	repairing := slices.ContainsFunc(c.states, func(s *State) bool {
		return slices.ContainsFunc(s.Jobs, func(job Job) bool { return job.Keys != nil })
	})
	for i := range letters {
		if !repairing {
			return &letters[i]
		}
		if request, _ := ParseRequest(letters[i].body); request.Keys == nil {
			return &letters[i]
		}
	}
	return nil
}

func (c *Copier) setBacklog(ctx context.Context, merger *pipeline.Merger, backlog bool) error {
	if c.backlog.Swap(backlog) && !backlog {
		return c.update(ctx, merger, nil, func() {}) // the parser must check Busy again
	}
	return nil
}

func (c *Copier) remove(ctx context.Context, l *letter) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := l.mailbox.Post(ctx, l.id, nil); err != nil {
		c.Log.Warn("cannot remove an accepted snapshot request; the next start will remove it", "request", l.id, "error", err)
	}
}
