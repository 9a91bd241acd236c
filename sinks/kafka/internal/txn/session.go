// Package txn commits a batch to Kafka together with its checkpoint. A Session reads
// the state topic, claims the stream, fences earlier clients and commits. It decides
// nothing about recovery, and is discarded after a failure.
//
// Only the producer knows how records reach a broker. The session learns only the
// offsets that they were assigned.
package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/topics"
)

// unfencedPause applies to a process that cannot be fenced. If it has been idle or
// frozen for this long, it checks for a successor before its next write.
const unfencedPause = time.Second

// Options describe a sink.
type Options struct {
	Brokers     broker.Options
	Topics      *topics.Policy
	State       statetopic.Topic
	Compression string
	Pace        *Pace
	// Fast is nil if only franz-go's producer is to be used.
	Fast *FastPath
	// Cuts is nil if cuts are off. Cuts need a TransactionalID.
	Cuts *Cuts
	// TransactionalID is empty for at-least-once delivery.
	TransactionalID string
	// Urgent is true if commits on the source wait for Commit to return.
	Urgent bool
	// MissRefused and MissOversize say whether a refused record may be skipped.
	MissRefused, MissOversize bool
	// AcceptLostTopics lists topics that were deleted or recreated on purpose.
	AcceptLostTopics []string
}

func (o *Options) transactional() bool { return o.TransactionalID != "" }

// ReplacedError means that a Session without transactions has found a later claim.
type ReplacedError struct{ By statetopic.Claim }

func (e *ReplacedError) Error() string {
	return "a process on host " + e.By.Host + " has claimed the stream"
}

// Session is one client's sequence of commits. It knows the state topic's content as
// long as every commit succeeds. Its methods must run inside Do.
type Session struct {
	options  *Options
	link     *broker.Link
	catalog  *catalog
	producer producer
	// fast is set if the session uses the pipelined producer. retired is set when it is time to switch
	// back to the pipelined producer.
	fast    *pipelinedProducer
	retired bool
	// samples represent the records in the prepared batch's packs.
	samples []change.Record
	// cut holds the prepared batch's cut record, if a cut is due.
	cut []change.Record

	ours   statetopic.Claim
	unused []string
	log    *statetopic.Log
	state  *statetopic.State
	// stateTopic is the state topic as a destination, and stateEnd is where our next record should land in it.
	stateTopic *topic
	stateEnd   int64
	// interleaved is set when another writer may have written to the state topic.
	interleaved bool

	committed time.Time
	// marked is set once the session has waited for the last commit's markers.
	marked bool
	// undescribed is set once the coordinator has declined to describe our transaction.
	undescribed bool
	// settled holds the partitions that have no hanging transaction. allSettled holds the
	// topics whose partitions are all settled.
	settled    map[broker.Partition]bool
	allSettled map[string]bool
}

// NewSession returns a Session for the process with this claim. It has not connected yet.
// The unused topics are forgotten if they have lost records.
func (o *Options) NewSession(ours statetopic.Claim, unused []string) (*Session, error) {
	c := &Session{options: o, ours: ours, unused: unused, state: new(statetopic.State), settled: map[broker.Partition]bool{}, allSettled: map[string]bool{}}
	var options []kgo.Opt
	if o.transactional() {
		options = append(options, kgo.TransactionalID(o.TransactionalID), kgo.TransactionTimeout(o.Pace.transactionTimeout),
			kgo.ConcurrentTransactionsBackoff(3*time.Millisecond))
	}
	standard, err := o.newProducer(c.track, options...)
	if err != nil {
		return nil, err
	}
	c.link, c.producer = standard.link, standard
	c.catalog = newCatalog(o, standard, func(topic string) bool {
		_, known := c.state.Topics()[topic]
		return known
	})
	return c, nil
}

// Do runs work under the link's watchdog.
func (c *Session) Do(ctx context.Context, work func() error) error { return c.link.Do(ctx, work) }

// Alive is false once the watchdog has killed the session, or the other producer is to take over.
func (c *Session) Alive() bool { return c.link.Context().Err() == nil && !c.retired }

// Close ends the session. A transaction that is open stays open until the next session fences this one.
func (c *Session) Close() {
	if c.fast != nil {
		c.fast.path.topics.Clear()
	}
	c.link.Close()
}

// Log returns the reader of the state topic, as of Survey.
func (c *Session) Log() *statetopic.Log { return c.log }

// State returns the committed state, as of Fence and each Commit.
func (c *Session) State() *statetopic.State { return c.state }

// Survey reads the state topic as far as it can without fencing, and returns the current claim.
func (c *Session) Survey() (last statetopic.Claim, err error) {
	if c.log, err = c.options.State.Open(c.link, c.options.State.Create); err != nil {
		return last, err
	}
	if c.log == nil {
		return last, c.options.State.Missing()
	}
	if err := c.log.CatchUp(0); err != nil {
		return last, err
	}
	return c.log.ClaimAsRead()
}

// Claim replaces last, which Survey has returned, with our claim.
func (c *Session) Claim(last statetopic.Claim) error { return c.log.Claim(c.ours, last) }

// Fence fences every earlier client, which settles any commit in progress. It returns
// the claim that is current after that. If the claim is ours, Fence reads the rest of
// the state.
func (c *Session) Fence() (last statetopic.Claim, err error) {
	if err := c.fenceAndChoose(); err != nil {
		return last, err
	}
	c.stateTopic = c.producer.register("", c.catalog.shape(c.log.Described()), c.log.Described().Leaders)
	if err := c.readSettledState(); err != nil {
		return last, err
	}
	c.stateEnd = c.log.Next()
	if last, err = c.log.ClaimAsRead(); err != nil || last.ID != c.ours.ID {
		return last, err
	}
	if err := c.log.FindAborted(); err != nil {
		return last, err
	}
	if c.state, err = c.log.Decode(); err != nil {
		return last, err
	}
	c.log.SkipTo(c.stateEnd)
	if err := c.checkNothingLost(); err != nil {
		return last, err
	}
	return last, c.settleTopics(slices.Collect(maps.Keys(c.state.Topics())))
}

// readSettledState reads the state topic to its end, once no transaction is open there.
func (c *Session) readSettledState() error {
	if err := c.log.CatchUp(0); err != nil || c.log.AtEnd() {
		return err
	}
	if err := c.settleState(); err != nil {
		return err
	}
	return c.log.CatchUp(2 * c.options.Brokers.LongestWait())
}

func (c *Session) fence() error {
	if !c.options.transactional() {
		return nil
	}
	for tries := 0; ; tries++ {
		id, _, err := c.link.Client().ProducerID(c.link.Context())
		switch {
		case err == nil && id < 0:
			return broker.Reject(errors.New("these brokers do not support transactions: set delivery: at-least-once"))
		case err == nil:
			c.link.Progress()
			return nil
		case errors.Is(err, kerr.InvalidTransactionTimeout):
			err = fmt.Errorf("the brokers' transaction.max.timeout.ms is under %d: raise it: %w", c.options.Pace.transactionTimeout.Milliseconds(), err)
			if c.options.Pace.timeoutRefused() {
				return err
			}
			return broker.Reject(err)
		case kerr.IsRetriable(err):
			err = fmt.Errorf("no transaction coordinator is ready (with fewer than three brokers, "+
				"lower transaction.state.log.replication.factor): %w", err)
		case !broker.IsDisconnect(err): // if the coordinator is down, another broker takes over
			return fmt.Errorf("initializing transactional id %s: %w", c.options.TransactionalID, err)
		}
		if err := c.link.Pause(tries, err); err != nil {
			return err
		}
	}
}
