package kafka

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestReader(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Partitions = 3
		reader, err := r.config.NewReader(r.env)
		must(t, err)
		expectTopic := func(want TableTopic) {
			t.Helper()
			if got, err := reader.Topic(t.Context(), orders.TableName); err != nil || got != want {
				t.Fatalf("got %+v and %v, want %+v", got, err, want)
			}
		}
		var offsets map[int32]int64
		expectKeys := func(want ...string) {
			t.Helper()
			var got []string
			offsets, err = reader.Read(t.Context(), ordersTopic, offsets, func(m *Message) error {
				got = append(got, string(m.Key))
				return nil
			})
			slices.Sort(got)
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}
		expectTopic(TableTopic{Name: ordersTopic})
		expectKeys()

		p := r.start().upTo(3).send()
		expectTopic(TableTopic{Name: ordersTopic, Exists: true})
		expectKeys(`{"id":1}`, `{"id":2}`, `{"id":3}`)

		other := r.client(kgo.TransactionalID("other"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		defer other.Close()
		must(t, other.BeginTransaction())
		must(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: ordersTopic, Key: []byte("aborted")}).FirstErr())
		must(t, other.EndTransaction(t.Context(), kgo.TryAbort))
		p.upTo(4).send()
		expectKeys(`{"id":4}`)

		_, err = r.admin().DeleteRecords(t.Context(), kadm.Offsets{ordersTopic: {0: {Topic: ordersTopic, At: 1}}})
		must(t, err)
		expectTopic(TableTopic{Name: ordersTopic, Exists: true, Expired: true})
	})
}

func TestProducersTellTheSinksMessagesFromOthers(t *testing.T) {
	for _, delivery := range deliveries {
		t.Run(delivery, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t)
				r.config.Delivery = delivery
				r.start().upTo(1).send().stop()
				r.put(ordersTopic, entry{"stranger", []byte("{}")})
				r.startElsewhere().upTo(2).send().stop()
				r.Compact()

				reader, err := r.config.NewReader(r.env)
				must(t, err)
				ours, err := reader.Producers(t.Context())
				must(t, err)
				var own []bool
				_, err = reader.Read(t.Context(), ordersTopic, nil, func(m *Message) error {
					own = append(own, ours[m.Producer])
					return nil
				})
				must(t, err)
				if !slices.Equal(own, []bool{true, false, true}) {
					t.Errorf("the messages count as the sink's: %v", own)
				}
			})
		})
	}
}
