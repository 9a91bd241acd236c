package kafka

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// eachProtocol runs a test on brokers with and without the second transaction protocol.
func eachProtocol(t *testing.T, test func(t *testing.T, r *rig, second bool)) {
	t.Parallel()
	for name, options := range map[string][]kfake.Opt{"Kafka 2.8": {kfake.MaxVersions(kversion.V2_8_0())}, "Kafka 4": nil} {
		t.Run(name, func(t *testing.T) {
			simulatedOnce(t, func(t *testing.T) { test(t, newRig(t, options...), options == nil) })
		})
	}
}

// requests lists what a broker is asked.
type requests struct {
	mu   sync.Mutex
	seen []kmsg.Request
}

func (r *rig) watch() *requests {
	log := &requests{}
	r.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		log.mu.Lock()
		defer log.mu.Unlock()
		log.seen = append(log.seen, request)
		return nil, nil, false
	})
	return log
}

// take returns the requests of some kinds since the last call.
func (l *requests) take(keys ...kmsg.Key) (taken []kmsg.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken, l.seen = l.seen, nil
	return slices.DeleteFunc(taken, func(r kmsg.Request) bool { return !slices.Contains(keys, kmsg.Key(r.Key())) })
}

// failProduce answers the n-th Produce request from now with an error.
func (r *rig) failProduce(n int, err *kerr.Error) {
	r.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		n--
		if n > 0 {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			answer := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, p := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.ProduceResponseTopicPartition{Partition: p.Partition, ErrorCode: err.Code})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response, nil, true
	})
}

type stored struct {
	Key, Value string
	Null       bool
	Headers    string
	Partition  int32
	Offset     int64
	Time       time.Time
}

// deliverAtRandom sends a seeded mixture of records, and returns what a consumer gets.
func deliverAtRandom(r *rig, stream, producer string) (all []stored, offsets map[int32]int64, packed int) {
	r.env.Stream, r.env.StateDir, r.config.Producer = stream, r.t.TempDir(), producer
	p, dice, topic := r.start(), rand.New(rand.NewPCG(1, 2)), stream+".all"
	for range 6 {
		for range dice.IntN(500) {
			record := change.Record{
				Key: fmt.Append(nil, dice.IntN(50)), Value: []byte(noise(dice.IntN(2000))), Op: change.Insert, Table: orders.TableName,
				Timestamp: 1_700_000_000_000 + dice.Int64N(1e9), Route: change.Route{Topic: topic, Hash: dice.Uint32()},
			}
			switch dice.IntN(150) {
			case 0:
				record.Op, record.Key, record.Route.Broadcast = change.DDL, nil, true
			case 1:
				record.Value = []byte(noise(dice.IntN(1_500_000)))
			case 2, 3, 4:
				record.Value = nil
			case 5, 6, 7:
				record.Headers = []change.Header{{Key: "a", Value: []byte("b")}, {Key: "none"}}
			}
			p.buffer.Records = append(p.buffer.Records, record)
		}
		p.next++
		p.send()
	}
	for _, record := range r.read(topic) {
		all = append(all, stored{
			string(record.Key), string(record.Value), record.Value == nil, fmt.Sprint(record.Headers), record.Partition, record.Offset, record.Timestamp,
		})
	}
	if failures := p.Counts().Failures; failures > 0 {
		r.t.Errorf("%d attempts failed", failures)
	}
	return all, p.Offsets()[topic], p.packed
}

func TestPipelinedProducerWritesWhatFranzGoWrites(t *testing.T) {
	// The consumer's zstd does not work on a simulated clock.
	for _, codec := range []string{"none", "snappy", "lz4", "gzip"} {
		t.Run(codec, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, r *rig, _ bool) {
				r.config.Compression, r.config.Partitions = codec, 3
				want, wantOffsets, _ := deliverAtRandom(r, "a", standardProducer)
				got, offsets, packed := deliverAtRandom(r, "b", pipelinedProducer)
				if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(offsets, wantOffsets) {
					t.Errorf("the topics differ: %d records up to %v, want %d up to %v", len(got), offsets, len(want), wantOffsets)
				}
				if packed < len(got)/4 {
					t.Errorf("only %d of %d records were packed", packed, len(got))
				}
			})
		})
	}
}

func TestHugeRecordIsCompressedOnlyIfItShrinksToHalf(t *testing.T) {
	const size = 9 << 20
	random := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	values := [][]byte{[]byte("before"), random, make([]byte, size), []byte("after")}
	// Produce has had flexible versions since Kafka 2.8.
	for name, versions := range map[string]*kversion.Versions{"Kafka 2.7": kversion.V2_7_0(), "newest": nil} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t, kfake.MaxVersions(versions))
				r.config.Compression, r.config.MaxRecordSize = "lz4", 2*size
				p := r.start()
				for _, value := range values {
					p.buffer.Records = append(p.buffer.Records, change.Record{
						Key: []byte("key"), Value: value, Headers: []change.Header{{Key: "a", Value: []byte("b")}},
						Op: change.Insert, Table: orders.TableName, Route: change.Route{Topic: ordersTopic},
					})
				}
				p.next++
				p.send()
				got := r.read(ordersTopic)
				if !slices.EqualFunc(got, values, func(r *kgo.Record, value []byte) bool {
					return bytes.Equal(r.Value, value) && string(r.Key) == "key" && len(r.Headers) == 1 && string(r.Headers[0].Value) == "b"
				}) {
					t.Fatalf("the topic's %d records are not those that were sent", len(got))
				}
				if got[1].Attrs.CompressionType() != 0 || got[2].Attrs.CompressionType() == 0 {
					t.Errorf("random bytes have codec %d, and zeros %d", got[1].Attrs.CompressionType(), got[2].Attrs.CompressionType())
				}
			})
		})
	}
}

func TestPipelinedProducerRepeatsBatchesThatMayPass(t *testing.T) {
	for _, cause := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.NotEnoughReplicas, kerr.ConcurrentTransactions} {
		t.Run(cause.Message, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, r *rig, _ bool) {
				p := r.start().upTo(1).send()
				log := r.watch()
				r.failProduce(2, cause) // with eight more behind it
				if p.upTo(1000).send(); p.Counts().Failures > 0 || len(log.take(kmsg.InitProducerID)) > 0 {
					t.Error("the session did not outlast the error")
				}
				r.expectUpTo(1000)
			})
		})
	}
}

// A broker that does not know a producer yet may mistake its second batch for the first.
func TestBatchThatOvertakesAnotherIsNotCommitted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig, _ bool) {
		r.start().upTo(1).send().stop()
		p := r.start()
		p.insert(table("shop", "other"), "").send()
		first := p.next
		p.upTo(first + 999)
		for i := range p.buffer.Records { // so large that they make several batches
			p.buffer.Records[i].Headers = []change.Header{{Key: "padding", Value: make([]byte, 3000)}}
		}
		r.failProduce(1, kerr.NotLeaderForPartition)
		if p.send(); p.Counts().Failures > 0 {
			t.Error("an attempt failed")
		}
		want := []int{1}
		for id := first; id < p.next; id++ {
			want = append(want, id)
		}
		r.expectRows(ordersTopic, want...)
	})
}

func TestStandardProducerTakesOverForAWhile(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig, _ bool) {
		var log strings.Builder
		r.env.Log = slog.New(slog.NewTextHandler(&log, nil))
		p := r.start().upTo(1).send()
		r.failProduce(2, kerr.OutOfOrderSequenceNumber)
		p.upTo(500).send()
		packed := p.packed
		if p.upTo(600).send(); p.packed != packed || p.Producer() != standardProducer {
			t.Error("the standard producer has not taken over")
		}
		time.Sleep(time.Minute)
		if p.upTo(601).send().upTo(602).send().upTo(700).send(); p.packed == packed || p.Producer() != pipelinedProducer {
			t.Error("the pipelined producer has not come back")
		}
		if failures := p.Counts().Failures; failures > 0 {
			t.Errorf("%d attempts failed", failures)
		}
		r.expectUpTo(700)
		p.stop()
		for _, line := range []string{"switching to the standard producer", "switching to the pipelined producer"} {
			if strings.Count(log.String(), line) != 1 {
				t.Errorf("want %q once in the log:\n%s", line, &log)
			}
		}
	})
}

func TestBrokersThatAreTooOldGetTheStandardProducer(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t, kfake.MaxVersions(kversion.V2_0_0()))
		if p := r.start().upTo(1).send().upTo(300).send(); p.packed > 0 || p.Counts().Failures > 0 {
			t.Errorf("%d records were packed, and %d attempts failed", p.packed, p.Counts().Failures)
		}
		r.expectUpTo(300)
	})
}

func TestManyPartitionsGetOneBatchEachForACommit(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig, _ bool) {
		r.config.Partitions = 200
		p := r.start().upTo(5000).send()
		log := r.watch()
		p.upTo(25_000).send()
		batches := 0
		for _, request := range log.take(kmsg.Produce) {
			for _, topic := range request.(*kmsg.ProduceRequest).Topics {
				batches += len(topic.Partitions)
			}
		}
		if batches != 200+1 {
			t.Errorf("200 partitions and the checkpoint took %d batches", batches)
		}
	})
}

func TestRoundTripsOfACommit(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig, second bool) {
		const roundTrip = 40 * time.Millisecond
		r.delay.Store(int64(roundTrip / 2))
		r.config.Partitions = 6
		p := r.start().upTo(1).send()
		want := 4 * roundTrip
		if second {
			want = 3 * roundTrip
		}
		for _, rows := range []int{1, 1, 20_000} {
			began := time.Now()
			p.perBuffer = 2000
			p.upTo(p.next + rows).send()
			if took := time.Since(began); took != want {
				t.Errorf("a commit of %d rows took %v, want %v", rows, took, want)
			}
		}
	})
}

func TestRoundTripsOfAStart(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		const roundTrip, most = 40 * time.Millisecond, 18
		r := newRig(t)
		r.start().upTo(1).send().stop()
		r.delay.Store(int64(roundTrip / 2))
		began := time.Now()
		r.start()
		if trips := time.Since(began) / roundTrip; trips > most {
			t.Errorf("a start took %d round trips, want at most %d", trips, most)
		}
	})
}

func TestSenderThatWrapsKafkasGetsSingleRecords(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		sender := newRig(t).newProcess().KafkaSender
		for _, wrapper := range []sinks.Sender{struct{ *KafkaSender }{sender}, struct{ sinks.Sender }{sender}} {
			if NewPacker(wrapper) != nil {
				t.Errorf("%T has a packer", wrapper)
			}
		}
	})
}
