package kafka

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

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// checker is one run of the checks. Its client has no transactional id and never
// produces, so it cannot fence or change anything.
type checker struct {
	*link
	*sinks.Findings
	brokers []kmsg.MetadataResponseBroker
}

// Check implements sinks.Checker.
func (s *KafkaSender) Check(ctx context.Context, tables []*change.Table) (found sinks.Findings) {
	names := s.sink.checkRoutes(tables, &found)
	err := s.sink.once(ctx, func(l *link) error {
		c := &checker{link: l, Findings: &found}
		if err := c.checkBrokers(); err != nil {
			return err
		}
		if err := c.checkTransactions(); err != nil {
			return err
		}
		if err := c.checkTopics(append([]string{l.stateTopic}, l.topicsOf(names)...)); err != nil || len(found.At(sinks.LevelError)) > 0 {
			return err
		}
		return c.checkDelivered()
	})
	if err != nil {
		found.Fail("brokers", err.Error(), s.sink.connectionFix(err)...)
	}
	found.CheckEncoding(ctx, &s.sink.Encoding)
	if s.sink.Fallback.MaxSize > 0 {
		found.CheckFolder("fallback.dir", s.sink.fallbackDir(), s.sink.Fallback.MaxSize)
	} else if s.sink.env.SemiSync {
		found.Warn("semi-sync", "with no fallback, commits on the source wait whenever Kafka is away", "fallback.max_size: 4GiB")
	}
	return found
}

func (s *sink) connectionFix(err error) []string {
	switch advice := s.TLS.Advice(err); {
	case advice != "" && strings.Contains(err.Error(), advice):
		return nil
	case advice != "":
		return []string{advice}
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return []string{"look at the name and the secret under sasl"}
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return []string{"set sasl.mechanism to one that this listener has"}
	}
	return []string{"look at brokers, and at whether tls and sasl are what that listener wants"}
}

// checkRoutes returns the tables' names.
func (s *sink) checkRoutes(tables []*change.Table, found *sinks.Findings) (names []change.TableName) {
	for _, table := range tables {
		names = append(names, table.TableName)
		if _, err := (&encoder{sink: s}).forTable(table); err != nil {
			found.Fail("routes", err.Error())
		}
	}
	if tables != nil {
		for i, route := range s.Routes {
			found.CheckPatterns(fmt.Sprintf("routes[%d].tables", i), route.Tables, names)
		}
		found.CheckPatterns("outbox.tables", s.Outbox.Tables, names)
	}
	return names
}

func (c *checker) checkBrokers() error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	response, err := request.RequestWith(c.ctx, c.client)
	if err != nil {
		return err
	}
	if c.brokers = response.Brokers; len(c.brokers) == 0 {
		return errors.New("the cluster names no broker")
	}
	exposed := false
	for _, broker := range c.brokers {
		c.progress(0)
		address := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		if _, err := c.client.Broker(int(broker.NodeID)).Request(c.ctx, request); err != nil {
			c.Fail("brokers", fmt.Sprintf("broker %d calls itself %s, and does not answer there: %v", broker.NodeID, address, err),
				"set its advertised.listeners to an address that this machine can reach")
		}
		exposed = exposed || broker.Host != "localhost" && !net.ParseIP(broker.Host).IsLoopback()
	}
	if exposed && !c.TLS.Verifies() {
		c.Warn("tls", "whoever is on the network between here and the brokers can read all changes", "tls: {mode: verify}")
	}
	c.Pass("brokers", fmt.Sprintf("%d of %[1]d answering", len(c.brokers)))
	return c.ctx.Err()
}

// checkTransactions goes to any broker, because the search for a coordinator would
// create Kafka's transaction log. It asks in the name of a producer that does not
// exist: the broker tests the ACL first, and then refuses.
func (c *checker) checkTransactions() error {
	if !c.transactional() {
		return nil
	}
	const without = "or set delivery: at-least-once"
	broker := c.client.Broker(int(c.brokers[0].NodeID))
	hello := kmsg.NewPtrApiVersionsRequest()
	hello.ClientSoftwareName, hello.ClientSoftwareVersion = "millrace", "check" // a broker insists on both
	versions, err := hello.RequestWith(c.ctx, broker)
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(versions.ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool { return key.ApiKey == kmsg.EndTxn.Int16() }) {
		c.Fail("transactions", "these brokers have no transactions", "delivery: at-least-once")
		return nil
	}
	probe := &kmsg.AddOffsetsToTxnRequest{TransactionalID: c.transactionalID, ProducerID: math.MaxInt64, Group: c.transactionalID}
	answer, err := probe.RequestWith(c.ctx, broker)
	if err != nil {
		return err
	}
	if answer.ErrorCode == kerr.TransactionalIDAuthorizationFailed.Code {
		c.Fail("acls", "the sink may not use transactional id "+c.transactionalID, c.allow("--transactional-id", c.transactionalID, kmsg.ACLOperationWrite))
	}
	const replicas, timeout = "transaction.state.log.replication.factor", "transaction.max.timeout.ms"
	settings := c.brokerNumbers(replicas, timeout)
	if settings[replicas] > len(c.brokers) {
		if log, err := c.describe("__transaction_state"); err == nil && log["__transaction_state"].missing() {
			c.Fail("transactions", fmt.Sprintf("%s is %d, which is more than there are brokers", replicas, settings[replicas]),
				fmt.Sprintf("on the brokers: %s=%d and transaction.state.log.min.isr=1", replicas, len(c.brokers)), without)
		}
	}
	if limit, needed := settings[timeout], int(c.longestWait().Milliseconds()); 0 < limit && limit < needed {
		c.Fail("transactions", fmt.Sprintf("%s is %d", timeout, limit), fmt.Sprintf("on the brokers: %s=%d", timeout, needed), without)
	}
	c.Pass("transactions", "the brokers have them")
	c.progress(0)
	return nil
}

// brokerNumbers returns nothing if the sink may not read a broker's settings.
func (c *checker) brokerNumbers(names ...string) map[string]int {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(c.brokers[0].NodeID)), ConfigNames: names},
	}
	numbers := map[string]int{}
	if response, err := request.RequestWith(c.ctx, c.client); err == nil && len(response.Resources) == 1 {
		for _, setting := range response.Resources[0].Configs {
			if setting.Value != nil {
				numbers[setting.Name], _ = strconv.Atoi(*setting.Value)
			}
		}
	}
	return numbers
}

// checkDelivered finds topics that have lost what the checkpoint says they took.
func (c *checker) checkDelivered() error {
	log, err := c.openStateLog(false)
	if err != nil || log == nil {
		return err
	}
	if err := log.catchUp(c.markerPatience()); err != nil {
		return err
	}
	state, err := log.decode()
	if err != nil {
		c.Fail("checkpoint", err.Error())
		return nil
	}
	losses, err := (&session{producer: &producer{link: c.link}, state: state}).findLosses()
	for _, topic := range slices.Sorted(maps.Keys(losses)) {
		if !c.acceptsLoss(topic) {
			c.Fail("checkpoint", fmt.Sprintf("topic %s has lost records that were delivered: %s", topic, losses[topic]), "accept_lost_topics: ["+topic+"]")
		}
	}
	return err
}
