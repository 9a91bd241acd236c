package pipelined

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// The request versions of the two transaction protocols. In the first, a client
// registers its partitions with the coordinator and keeps its epoch. In the second
// (KIP-890), their leaders do that, and each transaction has a new epoch.
const (
	oldestProduce = 7 // Kafka 2.1, the first with zstd

	firstProduce, firstAddPartitions, firstEnd = 11, 3, 4
	secondProduce, secondEnd                   = 13, 5
	oldestSecondProduce                        = 12
)

const (
	// markerWait is the pause while the markers of the last transaction are being written.
	markerWait = time.Millisecond
	// quickTries is how many such pauses come before longer ones.
	quickTries = 20

	unknownCoordinator = -1
)

// ErrUnknownBrokers means that the brokers support no protocol version that this package knows.
var ErrUnknownBrokers = errors.New("the brokers are too old or too new for the pipelined producer")

// Transactor talks to the transaction coordinator for a Producer.
type Transactor struct {
	link        *broker.Link
	id          string
	coordinator int32

	second         bool
	produceVersion int16

	producer int64
	epoch    int16
}

// NewTransactor asks which protocol the brokers speak. It does not fence.
func NewTransactor(link *broker.Link, transactionalID string) (*Transactor, error) {
	t := &Transactor{link: link, id: transactionalID, coordinator: unknownCoordinator}
	var ahead sync.WaitGroup
	defer ahead.Wait()
	ahead.Go(func() { _ = t.findCoordinator() }) // a request that needs it tries again

	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(link.Context(), link.Client())
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("fetching Kafka's API versions: %w", err)
	}
	var produce, level int16
	for _, key := range versions.ApiKeys {
		if key.ApiKey == kmsg.Produce.Int16() {
			produce = key.MaxVersion
		}
	}
	for _, feature := range versions.FinalizedFeatures {
		if feature.Name == "transaction.version" {
			level = feature.MaxVersionLevel
		}
	}
	switch {
	case level < 2 && produce >= oldestProduce:
		t.produceVersion = firstProduce
	case level == 2 && produce >= oldestSecondProduce:
		t.produceVersion, t.second = secondProduce, true
	default:
		return nil, ErrUnknownBrokers
	}
	return t, nil
}

// Adopt takes over a producer id that has written nothing in this epoch.
func (t *Transactor) Adopt(producer int64, epoch int16) { t.producer, t.epoch = producer, epoch }

// Identity returns the producer id and epoch of the next or open transaction.
func (t *Transactor) Identity() (producer int64, epoch int16) { return t.producer, t.epoch }

// AwaitsMarkers reports whether a transaction's first request asks the coordinator, and
// so waits for the markers of the previous transaction.
func (t *Transactor) AwaitsMarkers() bool { return !t.second }

func (t *Transactor) add(partitions []*partition) error {
	if t.second || len(partitions) == 0 {
		return nil
	}
	request := &kmsg.AddPartitionsToTxnRequest{TransactionalID: t.id, ProducerID: t.producer, ProducerEpoch: t.epoch}
	slices.SortFunc(partitions, func(a, b *partition) int { return cmp.Compare(a.topic.Name, b.topic.Name) })
	for i, to := range partitions {
		if i == 0 || to.topic != partitions[i-1].topic {
			request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: to.topic.Name})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, to.number)
	}
	unknown := 0
	return t.ask(&versioned{Request: request, max: firstAddPartitions}, func(response kmsg.Response, unanswered error) (again bool, err error) {
		if unanswered != nil {
			return broker.MayPass(unanswered), unanswered
		}
		for _, topic := range response.(*kmsg.AddPartitionsToTxnResponse).Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 && (err == nil || errors.Is(err, kerr.OperationNotAttempted)) {
					err = &WriteError{topic.Topic, kerr.ErrorForCode(p.ErrorCode)}
				}
			}
		}
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			unknown++
		}
		return err != nil && broker.MayPass(err) && unknown <= unknownTopicTries, err
	})
}

// commit ends the transaction, and reports whether the next one has a new epoch.
//
// A request that got no response may still be in flight. In the first protocol it could
// end the next transaction, so it is retried only if it was never sent. In the second
// protocol a retry is safe: the commit raises the epoch, and the coordinator answers a
// retry in the old epoch with the new epoch.
func (t *Transactor) commit() (newEpoch bool, err error) {
	request := &versioned{Request: &kmsg.EndTxnRequest{TransactionalID: t.id, ProducerID: t.producer, ProducerEpoch: t.epoch, Commit: true}, max: firstEnd}
	if t.second {
		request.max = secondEnd
	}
	err = t.ask(request, func(response kmsg.Response, unanswered error) (again bool, err error) {
		if unanswered != nil {
			failed, ok := errors.AsType[*net.OpError](unanswered)
			return t.second && broker.MayPass(unanswered) || ok && failed.Op == "dial", unanswered
		}
		ended := response.(*kmsg.EndTxnResponse)
		if err := kerr.ErrorForCode(ended.ErrorCode); err != nil {
			return broker.MayPass(err), err
		}
		newEpoch = ended.Version >= secondEnd && ended.ProducerID >= 0
		if newEpoch {
			t.Adopt(ended.ProducerID, ended.ProducerEpoch)
		}
		return false, nil
	})
	return newEpoch, err
}

// ask sends a request to the current coordinator, and retries for as long as judge says so.
func (t *Transactor) ask(request kmsg.Request, judge func(kmsg.Response, error) (again bool, err error)) error {
	for tries, quick := 0, 0; ; {
		err := t.findCoordinator()
		again := err != nil && broker.MayPass(err)
		if err == nil {
			again, err = judge(t.link.Client().Broker(int(t.coordinator)).Request(t.link.Context(), request))
		}
		if !again {
			return err
		}
		if !errors.Is(err, kerr.ConcurrentTransactions) {
			t.coordinator = unknownCoordinator
		} else if quick < quickTries {
			quick++
			time.Sleep(markerWait)
			continue
		}
		if err := t.link.Pause(tries, err); err != nil {
			return err
		}
		tries++
	}
}

func (t *Transactor) findCoordinator() error {
	const ofTransactions = 1
	if t.coordinator != unknownCoordinator {
		return nil
	}
	request := &kmsg.FindCoordinatorRequest{CoordinatorType: ofTransactions, CoordinatorKey: t.id}
	found, err := request.RequestWith(t.link.Context(), t.link.Client())
	if err == nil {
		err = kerr.ErrorForCode(found.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("finding the coordinator of transactional id %s: %w", t.id, err)
	}
	t.coordinator = found.NodeID
	return nil
}
