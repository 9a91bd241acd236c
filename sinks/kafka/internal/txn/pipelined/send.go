package pipelined

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

const (
	// produceTimeout is how long a leader waits for its replicas, in milliseconds, as with franz-go.
	produceTimeout = 10_000
	// unknownTopicTries gives all brokers time to learn about a new topic.
	unknownTopicTries = 8
	// slotFraming is an upper bound on what a request adds to each batch, besides the topic name.
	slotFraming = 32
)

var errTopicReplaced = errors.New("it has been deleted or recreated")

// send runs rounds until every batch is acknowledged. Each round resends the
// unacknowledged batches with their original sequence numbers, so that brokers can
// detect duplicates.
func (p *Producer) send() error {
	waiting := slices.Clone(p.queued)
	for tries := 0; ; tries++ {
		setback, err := p.round(waiting, tries == 0)
		waiting = slices.DeleteFunc(waiting, func(to *partition) bool { return to.acknowledged == len(to.batches) })
		if err != nil || len(waiting) == 0 {
			return err
		}
		if errors.Is(setback, kerr.ConcurrentTransactions) {
			continue // the broker has held the request for a while
		}
		if err := p.link.Pause(tries, setback); err != nil {
			return err
		}
		if err := p.findLeaders(waiting, tries); err != nil {
			return err
		}
	}
}

// round returns why some batches remain unacknowledged. It returns an error if retrying cannot help.
func (p *Producer) round(waiting []*partition, first bool) (setback, err error) {
	pipes := map[int32]*pipe{}
	for _, to := range waiting {
		if to.leader < 0 {
			setback = &WriteError{to.topic.Name, kerr.LeaderNotAvailable}
			continue
		}
		if pipes[to.leader] == nil {
			pipes[to.leader] = &pipe{link: p.link, txn: p.txn, leader: to.leader}
		}
		pipes[to.leader].partitions = append(pipes[to.leader].partitions, to)
	}
	together := 0
	for _, pipe := range pipes {
		together += pipe.plan(min(p.pace.Window()/len(pipes), p.link.Options().RequestRoom()))
	}
	allowance := p.pace.Allowance(together)
	if first {
		p.link.Allow(allowance)
	}
	var running sync.WaitGroup
	for _, pipe := range pipes {
		pipe.allowance = allowance
		running.Go(pipe.run)
	}
	running.Wait()
	for _, pipe := range pipes {
		setback, err = cmp.Or(setback, pipe.setback), cmp.Or(err, pipe.err)
	}
	return setback, cmp.Or(p.link.Context().Err(), err)
}

func (p *Producer) findLeaders(waiting []*partition, tries int) error {
	names := map[string]bool{}
	for _, to := range waiting {
		names[to.topic.Name] = true
	}
	described, err := p.link.Describe(slices.Collect(maps.Keys(names))...)
	if err != nil {
		return err
	}
	for name, t := range described {
		switch known := p.topics[name].Topic; {
		case t.Err == nil && t.ID == known.ID:
			p.Register(known, t.Leaders)
		case t.Err == nil, t.Missing() && tries >= unknownTopicTries:
			return &WriteError{name, errTopicReplaced}
		case !kerr.IsRetriable(t.Err):
			return &WriteError{name, t.Err}
		}
	}
	return nil
}

// pipe is one round's requests to one broker. They are written in order, and their
// responses are read in order.
type pipe struct {
	link       *broker.Link
	txn        *Transactor
	leader     int32
	partitions []*partition
	requests   [][]slot
	// allowance is the time allowed for the next response.
	allowance time.Duration

	broken       atomic.Bool // a request got no answer
	setback, err error
}

// slot identifies a batch.
type slot struct {
	to    *partition
	index int
}

func (w *pipe) run() {
	previous := make(chan struct{})
	close(previous)
	for _, slots := range w.requests {
		if w.broken.Load() {
			break
		}
		serialized, before, done := make(chan struct{}), previous, make(chan struct{})
		request := &versioned{Request: w.request(slots), max: w.txn.produceVersion, serialized: sync.OnceFunc(func() { close(serialized) })}
		go func() {
			defer close(done)
			response, err := w.link.Client().Broker(int(w.leader)).Request(w.link.Context(), request)
			if err != nil {
				w.broken.Store(true)
			}
			request.serialized()
			<-before
			w.take(slots, response, err)
		}()
		<-serialized
		previous = done
	}
	<-previous
}

// plan divides the batches among requests of up to limit bytes, and returns the size of
// the largest. A request may hold one batch of each partition.
func (w *pipe) plan(limit int) (largest int) {
	slices.SortStableFunc(w.partitions, func(a, b *partition) int { return cmp.Compare(a.topic.Name, b.topic.Name) })
	for depth, left := 0, w.partitions; len(left) > 0; depth++ {
		size := limit
		for _, to := range left {
			s := slot{to, to.acknowledged + depth}
			b := &to.batches[s.index]
			bytes := max(b.size, len(b.data)) + len(to.topic.Name) + slotFraming
			size += bytes
			if size > limit {
				w.requests, size = append(w.requests, nil), bytes
			}
			last := &w.requests[len(w.requests)-1]
			*last, largest = append(*last, s), max(largest, size)
			if to.batches[s.index].rest != nil {
				size = limit // a batch that borrows ends its request
			}
		}
		left = slices.DeleteFunc(left, func(to *partition) bool { return to.acknowledged+depth+1 == len(to.batches) })
	}
	return largest
}

func (w *pipe) request(slots []slot) kmsg.Request {
	const allReplicas = -1
	request := &kmsg.ProduceRequest{TransactionID: &w.txn.id, Acks: allReplicas, TimeoutMillis: produceTimeout}
	for i, s := range slots {
		if i == 0 || s.to.topic != slots[i-1].to.topic {
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: s.to.topic.Name, TopicID: s.to.topic.ID})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: s.to.number, Records: s.to.batches[s.index].data})
	}
	if s := slots[len(slots)-1]; s.to.batches[s.index].rest != nil {
		return borrowing{request, &s.to.batches[s.index]}
	}
	return request
}

// take processes a response. A batch's result counts only if all earlier batches of its
// partition are acknowledged, because one failed batch makes the later ones fail too.
func (w *pipe) take(slots []slot, response kmsg.Response, unanswered error) {
	answers := answersIn(response)
	stored := false
	for _, s := range slots {
		if s.index != s.to.acknowledged {
			continue
		}
		answer := cmp.Or(answers[place{name: s.to.topic.Name, number: s.to.number}], answers[place{id: s.to.topic.ID, number: s.to.number}])
		switch {
		case unanswered != nil:
			w.fail(s.to, unanswered)
		case answer == nil:
			w.fail(s.to, kerr.UnknownServerError)
		case answer.ErrorCode != 0:
			w.fail(s.to, kerr.ErrorForCode(answer.ErrorCode))
		default:
			w.err = cmp.Or(w.err, s.to.acknowledge(answer.BaseOffset))
			stored = true
		}
	}
	if stored {
		w.link.Allow(w.allowance)
	}
}

func (w *pipe) fail(to *partition, err error) {
	if broker.MayPass(err) && !errors.Is(err, kerr.CorruptMessage) {
		w.setback = cmp.Or(w.setback, error(&WriteError{to.topic.Name, err}))
	} else {
		w.err = cmp.Or(w.err, error(&WriteError{to.topic.Name, err}))
	}
}

// place identifies a partition in a response: by topic name, or from version 13 by topic id.
type place struct {
	name   string
	id     [16]byte
	number int32
}

func answersIn(response kmsg.Response) map[place]*kmsg.ProduceResponseTopicPartition {
	produced, ok := response.(*kmsg.ProduceResponse)
	if !ok || produced == nil {
		return nil
	}
	answers := map[place]*kmsg.ProduceResponseTopicPartition{}
	for _, t := range produced.Topics {
		for i := range t.Partitions {
			answers[place{t.Topic, t.TopicID, t.Partitions[i].Partition}] = &t.Partitions[i]
		}
	}
	return answers
}

// versioned is a request whose maximum version we choose.
type versioned struct {
	kmsg.Request
	max int16
	// serialized, if set, is called once the client has serialized the request. Any later
	// request follows it on the connection.
	serialized func()
}

func (v *versioned) MaxVersion() int16 { return v.max }

func (v *versioned) AppendTo(dst []byte) []byte {
	if v.serialized != nil {
		defer v.serialized()
	}
	return v.Request.AppendTo(dst)
}
