package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

func confluentCloudRefuses(name, value string) bool {
	number, _ := strconv.Atoi(value)
	return name == "segment.bytes" && number < 52428800 || name == broker.MaxMessageBytes && number > 8388608
}

// refuseTopics gives the cluster a policy for new topics.
func (c *cluster) refuseTopics(refuses func(request *kmsg.CreateTopicsRequest, name, value string) bool) {
	c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(r kmsg.Request) bool {
		request := r.(*kmsg.CreateTopicsRequest)
		return slices.ContainsFunc(request.Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
			return refuses(request, c.Name, *c.Value)
		})
	}})
}

func (c *cluster) expectSettings(topic string, want map[string]string) {
	c.t.Helper()
	described, err := c.admin().DescribeTopicConfigs(c.t.Context(), topic)
	must(c.t, err)
	got := map[string]string{}
	for _, setting := range described[0].Configs {
		got[setting.Key] = setting.MaybeValue()
	}
	for name, value := range want {
		if got[name] != value {
			c.t.Errorf("topic %s has %s=%s, want %s", topic, name, got[name], value)
		}
	}
}

func onlyOrders() ([]change.TableName, error) { return []change.TableName{orders.TableName}, nil }

func TestConfluentCloudGetsTheNearestSettingsThatItAllows(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t)
		var log strings.Builder
		r.env.Log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		r.refuseTopics(func(_ *kmsg.CreateTopicsRequest, name, value string) bool { return confluentCloudRefuses(name, value) })
		r.start().upTo(1).insert(orders, strings.Repeat("x", 2_000_000)).sendDirectly().stop()
		r.expectUpTo(2)
		r.expectSettings(stateTopic, map[string]string{"segment.bytes": "52428800", "delete.retention.ms": "600000", broker.MaxMessageBytes: "8388608"})
		r.expectSettings(ordersTopic, map[string]string{broker.MaxMessageBytes: "8388608"})
		for _, line := range []string{"setting=segment.bytes wanted=16777216 using=52428800", "setting=max.message.bytes wanted=67108992 using=8388608"} {
			if !strings.Contains(log.String(), line) {
				t.Errorf("no %q in:\n%s", line, &log)
			}
		}
	})
}

func TestAPolicyThatValidationDoesNotShow(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t)
		r.refuseTopics(func(request *kmsg.CreateTopicsRequest, name, value string) bool {
			return !request.ValidateOnly && confluentCloudRefuses(name, value)
		})
		r.start().upTo(1).sendDirectly()
		r.expectUpTo(1)
	})
}

func TestPrintedTopicsFallBackOnWhatConfluentCloudAllows(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		commands, err := newRig(t).newProcess().TopicCommands(onlyOrders)
		must(t, err)
		refused := func(command string) bool {
			return slices.ContainsFunc(strings.Fields(command), func(word string) bool {
				name, value, _ := strings.Cut(word, "=")
				return confluentCloudRefuses(name, value)
			})
		}
		for _, command := range commands {
			if first, second, found := strings.Cut(command, " || "); !found || !refused(first) || refused(second) {
				t.Error(command)
			}
		}
		if len(commands) != 3 {
			t.Errorf("got %q, want the topics of state, rows and DDL", commands)
		}
	})
}

// anyName leads every address to the cluster.
type anyName struct{ *cluster }

func (n anyName) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return n.cluster.DialContext(ctx, network, n.ListenAddrs()[0])
}

// asEventHubs closes the connection on a large request, and counts those.
func (r *rig) asEventHubs() (closed *atomic.Int32) {
	closed = new(atomic.Int32)
	r.config.Brokers, r.config.network, r.config.Compression = []string{"hub.servicebus.localhost:9092"}, anyName{r.cluster}, "none"
	r.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if len(kmsg.NewRequestFormatter(kmsg.FormatterClientID("millrace")).AppendRequest(nil, request, 0)) <= 1_046_528 {
			return nil, nil, false
		}
		r.KeepControl()
		closed.Add(1)
		return nil, kerr.MessageTooLarge, true
	})
	return closed
}

func TestRequestsFitEventHubs(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		closed := r.asEventHubs()
		p := r.start().upTo(1).sendDirectly() // which widens the window
		for range 3 {
			for i := range 900 {
				p.insert(table("shop", fmt.Sprint(strings.Repeat("t", 60), i%300)), strings.Repeat("x", 1500))
			}
			p.sendDirectly()
		}
		first := p.next
		for range 300 {
			p.insert(orders, strings.Repeat("x", 10_000))
		}
		p.insert(orders, strings.Repeat("x", 1_030_000)).sendDirectly()
		if got := len(r.read(ordersTopic)); got != 1+p.next-first || closed.Load() != 0 {
			t.Errorf("%d rows arrived, and %d requests were too large", got, closed.Load())
		}
	})
}

func TestARowThatNoRequestHolds(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		closed := r.asEventHubs()
		large := strings.Repeat("x", 1_100_000)
		r.config.OnOversize = oversizeOmit
		r.start().insert(orders, large).sendDirectly().stop()

		r.config.OnOversize, r.config.CanMissEvent = oversizeMiss, false
		r.start().insert(orders, large).upTo(3).sendDirectly()
		r.expectRows(ordersTopic, 1, 3)
		if len(r.missed) != 1 || closed.Load() != 0 {
			t.Errorf("%d records were missed, and %d requests were too large", len(r.missed), closed.Load())
		}
	})
}

func TestCheckKnowsRedpanda(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		for id, warned := range map[string]bool{"redpanda.3f2a": true, "MkU3OEVB": false} {
			found := newRig(t, kfake.ClusterID(id)).newProcess().Check(t.Context(), nil)
			if strings.Contains(fmt.Sprint(found.At(sinks.LevelWarning)), "log_compaction_tx_batch_removal_enabled") != warned {
				t.Errorf("cluster %s: %v", id, found)
			}
		}
	})
}

func TestMSKGetsAnIAMPolicyForACLs(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	config := NewConfig()
	config.Brokers, config.TLS.Mode, config.SASL.Mechanism = []string{"127.0.0.1:1"}, "verify", broker.AWS
	sender, err := config.NewSender(sinks.Env{Stream: "s", StateDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer func() { must(t, sender.Stop()) }()
	lines, err := sender.(*KafkaSender).ACLCommands(onlyOrders)
	must(t, err)
	var policy struct {
		Statement []struct {
			Action   []string
			Resource string
		}
	}
	must(t, json.Unmarshal([]byte(strings.Join(lines, "\n")), &policy))
	allowed := map[string]string{}
	for _, statement := range policy.Statement {
		allowed[strings.TrimPrefix(statement.Resource, "arn:aws:kafka:REGION:ACCOUNT:")] = strings.Join(statement.Action, " ")
	}
	for resource, action := range map[string]string{
		"cluster/CLUSTER/UUID": "Connect", "topic/CLUSTER/UUID/" + stateTopic: "ReadData", "topic/CLUSTER/UUID/s.*": "WriteData",
		"transactional-id/CLUSTER/UUID/millrace.s.kafka": "AlterTransactionalId",
	} {
		if !strings.Contains(allowed[resource], "kafka-cluster:"+action) {
			t.Errorf("no %s on %s in %q", action, resource, allowed)
		}
	}
}
