// Package preflight tests a Kafka cluster for `millrace check`, and writes the
// commands with which an administrator prepares one.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/topics"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// Sink is what the checks need to know of a sink.
type Sink struct {
	Brokers broker.Options
	Topics  *topics.Policy
	State   statetopic.Topic
	// TransactionalID is empty for at-least-once delivery.
	TransactionalID  string
	AcceptLostTopics []string
	// Rewrites is true if topic names are rewritten by regular expressions, which may change their
	// prefix.
	Rewrites bool
	// Truncates says that TRUNCATE is sent as a message among a table's rows.
	Truncates bool
	// ReadsBack and Tables are those of sinks.Env.
	ReadsBack bool
	Tables    func(context.Context, *change.Checkpoint) ([]change.TableName, error)
}

// checker is one run of the checks. Its client has no transactional id and never
// produces, so it cannot fence or change anything.
type checker struct {
	sink    *Sink
	link    *broker.Link
	found   *sinks.Findings
	brokers []kmsg.MetadataResponseBroker
}

// Check tests the brokers, and the topics of the tables.
func (s *Sink) Check(ctx context.Context, tables []change.TableName, found *sinks.Findings) {
	err := s.Brokers.Once(ctx, func(l *broker.Link) error {
		c := &checker{sink: s, link: l, found: found}
		if err := c.checkBrokers(); err != nil {
			return err
		}
		if err := c.checkTransactions(); err != nil {
			return err
		}
		routes := append([]string{s.State.Name}, s.Topics.Layout.TopicsOf(tables)...)
		if err := c.checkTopics(routes); err != nil || len(found.At(sinks.LevelError)) > 0 {
			return err
		}
		return c.checkDelivered(ctx)
	})
	if err != nil {
		found.Fail("brokers", err.Error(), s.connectionFix(err)...)
	}
}

func (s *Sink) connectionFix(err error) []string {
	switch advice := s.Brokers.TLS.Advice(err); {
	case advice != "" && strings.Contains(err.Error(), advice):
		return nil
	case advice != "":
		return []string{advice}
	case errors.Is(err, kerr.SaslAuthenticationFailed) && s.Brokers.SASL.Mechanism == broker.AWS:
		return []string{"give the AWS identity the policy that `millrace check --print acls` prints"}
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return []string{"check the user name and the secret under sasl"}
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return []string{"set sasl.mechanism to one that this listener supports"}
	}
	return []string{"check brokers, and check that tls and sasl match the listener"}
}

func (c *checker) checkBrokers() error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	response, err := request.RequestWith(c.link.Context(), c.link.Client())
	if err != nil {
		return err
	}
	c.brokers = response.Brokers
	if len(c.brokers) == 0 {
		return errors.New("the cluster's metadata lists no brokers")
	}
	if id := response.ClusterID; id != nil && strings.HasPrefix(*id, "redpanda.") && c.sink.TransactionalID != "" {
		// Kafka's protocol does not show the setting.
		c.found.Warn("state topic", "by default Redpanda keeps every commit marker, so the state topic grows and each start takes longer",
			"rpk cluster config set log_compaction_tx_batch_removal_enabled true")
	}
	exposed := false
	for _, node := range c.brokers {
		c.link.Progress()
		address := net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port)))
		if _, err := c.link.Client().Broker(int(node.NodeID)).Request(c.link.Context(), request); err != nil {
			c.found.Fail("brokers", fmt.Sprintf("broker %d advertises %s, but is unreachable at that address: %v", node.NodeID, address, err),
				"set its advertised.listeners to an address that this machine can reach")
		}
		exposed = exposed || node.Host != "localhost" && !net.ParseIP(node.Host).IsLoopback()
	}
	if exposed && !c.sink.Brokers.TLS.Verifies() {
		c.found.Warn("tls", "the connection is not encrypted, so anyone on the network path to the brokers can read all changes", "tls: {mode: verify}")
	}
	c.found.Pass("brokers", fmt.Sprintf("%d of %[1]d reachable", len(c.brokers)))
	return c.link.Context().Err()
}

// checkTransactions asks any broker, because looking up the coordinator would create
// Kafka's transaction log. It uses a producer id that does not exist: the broker checks
// the ACL first, and then rejects the request.
func (c *checker) checkTransactions() error {
	if c.sink.TransactionalID == "" {
		return nil
	}
	const without = "or set delivery: at-least-once"
	anyBroker := c.link.Client().Broker(int(c.brokers[0].NodeID))
	hello := kmsg.NewPtrApiVersionsRequest()
	hello.ClientSoftwareName, hello.ClientSoftwareVersion = "millrace", "check" // brokers require both
	versions, err := hello.RequestWith(c.link.Context(), anyBroker)
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(versions.ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool { return key.ApiKey == kmsg.EndTxn.Int16() }) {
		c.found.Fail("transactions", "these brokers do not support transactions", "delivery: at-least-once")
		return nil
	}
	probe := &kmsg.AddOffsetsToTxnRequest{TransactionalID: c.sink.TransactionalID, ProducerID: math.MaxInt64, Group: c.sink.TransactionalID}
	answer, err := probe.RequestWith(c.link.Context(), anyBroker)
	if err != nil {
		return err
	}
	if answer.ErrorCode == kerr.TransactionalIDAuthorizationFailed.Code {
		c.found.Fail("acls", "the sink is not authorized to use transactional id "+c.sink.TransactionalID, c.sink.allow(transactionResource, c.sink.TransactionalID, kmsg.ACLOperationWrite))
	}
	const replicas, timeout = "transaction.state.log.replication.factor", "transaction.max.timeout.ms"
	settings := c.brokerNumbers(replicas, timeout)
	if settings[replicas] > len(c.brokers) {
		if log, err := c.link.Describe("__transaction_state"); err == nil && log["__transaction_state"].Missing() {
			c.found.Fail("transactions", fmt.Sprintf("%s is %d, which exceeds the number of brokers", replicas, settings[replicas]),
				fmt.Sprintf("on the brokers: %s=%d and transaction.state.log.min.isr=1", replicas, len(c.brokers)), without)
		}
	}
	if limit, needed := settings[timeout], int(c.sink.Brokers.LongestWait().Milliseconds()); 0 < limit && limit < needed {
		c.found.Fail("transactions", fmt.Sprintf("%s is %d", timeout, limit), fmt.Sprintf("on the brokers: %s=%d", timeout, needed), without)
	}
	c.found.Pass("transactions", "the brokers support them")
	c.link.Progress()
	return nil
}

// brokerNumbers returns nothing if the sink may not read a broker's settings.
func (c *checker) brokerNumbers(names ...string) map[string]int {
	described, _ := kadm.NewClient(c.link.Client()).DescribeBrokerConfigs(c.link.Context(), c.brokers[0].NodeID)
	numbers := map[string]int{}
	for _, node := range described {
		for _, setting := range node.Configs {
			if slices.Contains(names, setting.Key) {
				numbers[setting.Key], _ = strconv.Atoi(setting.MaybeValue())
			}
		}
	}
	return numbers
}

// checkDelivered finds topics that have lost records which the checkpoint covers.
func (c *checker) checkDelivered(ctx context.Context) error {
	log, state, err := c.sink.State.Read(c.link)
	if log == nil {
		return err
	}
	if err != nil {
		c.found.Fail("checkpoint", err.Error())
		return nil
	}
	losses, err := txn.FindLosses(c.link, state)
	if len(losses) > 0 && c.sink.Tables != nil {
		// An unreachable source is reported separately. Without it, no topic counts as unused.
		if tables, err := c.sink.Tables(ctx, state.Checkpoint()); err == nil {
			for _, topic := range c.sink.Topics.Layout.Unused(slices.Collect(maps.Keys(losses)), tables) {
				delete(losses, topic)
			}
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(losses)) {
		if !slices.Contains(c.sink.AcceptLostTopics, topic) {
			c.found.Fail("checkpoint", fmt.Sprintf("topic %s has lost records that were delivered: %s", topic, losses[topic]), "accept_lost_topics: ["+topic+"]")
		}
	}
	return err
}
