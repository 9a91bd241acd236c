package txn

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn/pipelined"
)

// ErrUseStandard means that the pipelined producer got a response that only franz-go's
// producer handles. The next Session uses franz-go's producer, and needs no backoff.
var ErrUseStandard = errors.New("the standard producer takes over")

// standardTurn is how long franz-go's producer is used after the pipelined one has failed.
const standardTurn = time.Minute

// FastPath chooses the producer of each of a sink's sessions, and tells the decode
// workers for which topics they may pack records. It outlives sessions.
//
// A session never changes producer, because each producer tracks its own epochs and
// sequence numbers. After the pipelined producer fails a commit, sessions use
// franz-go's until a commit succeeds at least standardTurn later. That session then
// ends, as it would after a failure.
type FastPath struct {
	codec   pipelined.Codec
	options *Options

	failed time.Time // when the pipelined producer failed; zero once it may be used again
	cause  error     // of that failure
	// standard is true if the latest session uses franz-go's producer.
	standard atomic.Bool

	// topics has a *pipelined.Topic for each route that a live pipelined session knows.
	topics   sync.Map
	spooling atomic.Bool
}

// NewFastPath requires transactional Options.
func (o *Options) NewFastPath() *FastPath {
	return &FastPath{codec: pipelined.NewCodec(o.Compression), options: o}
}

// NewPacker returns a Packer for one decode worker.
func (f *FastPath) NewPacker() change.Packer {
	return pipelined.NewPacker(f.codec, int(f.options.Topics.MaxRecordSize), f.packable)
}

// SetSpooling says whether batches go to the fallback, which needs unpacked records.
func (f *FastPath) SetSpooling(spooling bool) { f.spooling.Store(spooling) }

// Pipelined is false if the latest session uses franz-go's producer.
func (f *FastPath) Pipelined() bool { return !f.standard.Load() }

func (f *FastPath) useStandard(reason error) {
	if !f.standard.Swap(true) {
		f.options.Brokers.Log.Info("switching to the standard producer", "reason", reason)
	}
}

func (f *FastPath) usePipelined() {
	if f.standard.Swap(false) {
		f.options.Brokers.Log.Info("switching to the pipelined producer")
	}
}

func (f *FastPath) packable(route string) *pipelined.Topic {
	// Commits can be kept small only if they are made of small parts.
	if f.spooling.Load() || f.options.Pace.CommitLimit() != 0 {
		return nil
	}
	known, _ := f.topics.Load(route)
	topic, _ := known.(*pipelined.Topic)
	return topic
}

// fenceAndChoose fences earlier clients, and concurrently checks whether the brokers support
// the pipelined producer.
func (c *Session) fenceAndChoose() error {
	f := c.options.Fast
	if f == nil {
		return c.fence()
	}
	if !f.failed.IsZero() {
		f.useStandard(f.cause)
		return c.fence()
	}
	var transactor *pipelined.Transactor
	var unsuited error
	var asking sync.WaitGroup
	asking.Go(func() { transactor, unsuited = pipelined.NewTransactor(c.link, c.options.TransactionalID) })
	err := c.fence()
	asking.Wait()
	switch {
	case err != nil:
		return err
	case errors.Is(unsuited, pipelined.ErrUnknownBrokers):
		f.useStandard(unsuited)
		return nil
	case unsuited != nil:
		return unsuited
	}
	f.usePipelined()
	id, epoch, err := c.producer.identity()
	transactor.Adopt(id, epoch)
	c.fast = &pipelinedProducer{
		Producer: pipelined.NewProducer(c.link, f.codec, c.options.Pace, transactor), transactor: transactor,
		path: f, link: c.link, acknowledged: c.track, topics: map[string]*topic{},
	}
	c.producer, c.catalog.producer = c.fast, c.fast
	return err
}

// noteOutcome is called after each commit.
func (c *Session) noteOutcome(err error) {
	switch f := c.options.Fast; {
	case f == nil, errors.Is(err, ErrUnconfirmed): // the other producer would do no better
	case c.fast != nil && err != nil:
		f.failed, f.cause = time.Now(), err
	case c.fast == nil && err == nil && !f.failed.IsZero() && time.Since(f.failed) >= standardTurn:
		f.failed, c.retired = time.Time{}, true
	}
}

// preparePacks is Prepare for a batch with packs. It reports false if they cannot be
// sent as they are, or if a record is refused, because the error must give that
// record's index.
func (c *Session) preparePacks(batch *change.Batch) (usable bool, err error) {
	if c.fast == nil {
		return false, nil
	}
	for _, placed := range batch.Packs {
		c.samples = append(c.samples, placed.Pack.(*pipelined.Pack).Samples()...)
	}
	if err = c.catalog.prepare(c.samples); err == nil {
		err = c.catalog.prepare(batch.Records)
	}
	if _, refused := errors.AsType[*sinks.RefusedError](err); refused {
		return false, nil
	}
	for _, placed := range batch.Packs {
		if err == nil && !placed.Pack.(*pipelined.Pack).Fits(c.catalog.packedAs) {
			return false, nil
		}
	}
	return true, err
}

func (c *catalog) packedAs(route string) *pipelined.Topic { return c.topics[route].packed() }

func (s shape) packed() *pipelined.Topic {
	return &pipelined.Topic{Name: s.name, ID: s.id, Partitions: s.partitions, Limit: s.limit, Compacted: s.compacted}
}

// produce writes a prepared batch.
func (c *Session) produce(batch *change.Batch, suspect string) error {
	next := 0
	for _, placed := range batch.Packs {
		if err := c.catalog.add(batch.Records[next:placed.Index], ""); err != nil {
			return err
		}
		c.fast.AddPack(placed.Pack.(*pipelined.Pack))
		next = placed.Index
	}
	return c.catalog.produce(batch.Records[next:], suspect)
}

// pipelinedProducer is the producer of package pipelined.
type pipelinedProducer struct {
	*pipelined.Producer
	transactor   *pipelined.Transactor
	path         *FastPath
	link         *broker.Link
	acknowledged func(acknowledgement) error
	topics       map[string]*topic // by name
}

func (p *pipelinedProducer) register(route string, s shape, leaders []int32) *topic {
	t := p.topics[s.name]
	if t == nil { // the session knows the state topic by this address
		t = &topic{shape: s}
	}
	t.checked, p.topics[s.name] = time.Now(), t
	p.Register(*s.packed(), leaders)
	if route != "" {
		p.path.topics.Store(route, s.packed())
	}
	return t
}

func (p *pipelinedProducer) identity() (int64, int16, error) {
	id, epoch := p.transactor.Identity()
	return id, epoch, nil
}

func (p *pipelinedProducer) begin() error  { return nil }
func (p *pipelinedProducer) commit() error { return p.Commit() }

func (p *pipelinedProducer) add(t *topic, partition uint32, r *change.Record) error {
	p.Add(t.name, partition, r)
	return nil
}

func (p *pipelinedProducer) flush() error {
	options, bytes, began := p.path.options, p.Queued(), time.Now()
	options.Pace.sent += bytes
	id, _ := p.transactor.Identity()
	err := p.Flush(options.State.Name, func(w pipelined.Written) error {
		return p.acknowledged(acknowledgement{p.topics[w.Topic], w.Partition, w.Records, w.First, w.Last, id})
	})
	refused, answered := errors.AsType[*pipelined.WriteError](err)
	switch {
	case p.link.TimedOut():
		options.Pace.timedOut(bytes)
	case answered:
		options.Brokers.Log.Info("retrying a commit with the standard producer", "error", err)
		return fmt.Errorf("%w; %w", &produceError{refused.Topic, refused.Err}, ErrUseStandard)
	case err == nil:
		p.link.Progress()
		options.Pace.acknowledged(bytes, time.Since(began))
	}
	return err
}
