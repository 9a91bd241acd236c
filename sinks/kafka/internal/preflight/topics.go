package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

func (c *checker) checkTopics(routes []string) error {
	located, err := c.sink.Topics.Locate(c.link, routes...)
	if err != nil {
		return err
	}
	var present []*broker.Topic
	var missing []broker.TopicSpec
	for routes := range slices.Chunk(routes, broker.TopicsPerRequest) {
		var topics []*broker.Topic
		for _, route := range routes {
			topics = append(topics, located[route])
		}
		if topics, err = c.checkACLs(topics); err != nil {
			return err
		}
		for _, t := range topics {
			switch {
			case t.Missing() && t.Name == c.sink.State.Name:
				missing = append(missing, c.sink.State.Spec())
			case t.Missing():
				missing = append(missing, c.sink.Topics.Spec(t.Name))
			case t.Err != nil:
				c.found.Fail("topics", fmt.Sprintf("topic %s: %v", t.Name, t.Err))
			default:
				present = append(present, t)
			}
		}
		c.link.Progress()
	}
	if err := c.link.Configure(present...); err != nil {
		return err
	}
	c.checkCompactionLag(present, missing)
	for _, t := range present {
		c.checkTopic(t)
	}
	c.checkTruncates(present, missing)
	if err := c.checkMissing(missing); err != nil {
		return err
	}
	c.found.Pass("acls", "the sink has all the permissions it needs")
	if len(present)+len(missing) == len(routes) {
		c.found.Pass("topics", fmt.Sprintf("%d existing, %d to be created", len(present), len(missing)))
	}
	return nil
}

// checkACLs returns the topics that the sink may describe.
func (c *checker) checkACLs(topics []*broker.Topic) ([]*broker.Topic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for _, t := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &t.Name})
	}
	response, err := request.RequestWith(c.link.Context(), c.link.Client().Broker(int(c.brokers[0].NodeID)))
	if err != nil {
		return nil, err
	}
	allowed := map[string]int32{} // a bit for each operation
	for _, answer := range response.Topics {
		if answer.Topic != nil && answer.AuthorizedOperations > 0 {
			allowed[*answer.Topic] = answer.AuthorizedOperations
		}
	}
	var names, fix []string
	topics = slices.DeleteFunc(topics, func(t *broker.Topic) bool {
		hidden := errors.Is(t.Err, kerr.TopicAuthorizationFailed)
		bits, told := allowed[t.Name]
		lacking := slices.DeleteFunc(c.sink.operations(t.Name), func(operation kmsg.ACLOperation) bool {
			// Create can come from the cluster's ACLs too, so checkMissing tests it.
			return !hidden && (!told || bits&(1<<operation) != 0 || operation == kmsg.ACLOperationCreate)
		})
		if len(lacking) > 0 {
			names, fix = append(names, t.Name), append(fix, c.sink.allow(topicResource, t.Name, lacking...))
		}
		return hidden
	})
	if names != nil {
		c.found.Fail("acls", "the sink lacks permissions on "+listTopics(names), fix...)
	}
	return topics, nil
}

func (c *checker) checkTopic(t *broker.Topic) {
	policy, known := t.Config[broker.CleanupPolicy]
	switch {
	case slices.Contains(t.Leaders, -1):
		c.found.Fail("topics", "a partition of topic "+t.Name+" has no leader", "restart the brokers that host its replicas")
	case t.Name == c.sink.State.Name && len(t.Leaders) != 1:
		c.found.Fail("topics", fmt.Sprintf("state topic %s has %d partitions, but must have one", t.Name, len(t.Leaders)),
			c.sink.command("kafka-topics.sh", "--delete", "--topic", t.Name), c.sink.createCommand(c.sink.State.Spec()))
	case t.Name == c.sink.Topics.Layout.CutsTopic:
		c.checkCutsTopic(t)
	case !known:
	case t.Name == c.sink.State.Name:
		if policy != "compact" {
			c.found.Fail("topics", fmt.Sprintf("state topic %s has %s=%s, so Kafka would delete checkpoints", t.Name, broker.CleanupPolicy, policy),
				c.sink.alterCommand(t.Name, broker.CleanupPolicy+"=compact"))
		}
	case t.Name == c.sink.Topics.Layout.HeartbeatTopic:
	case broker.Compacts(policy) && t.Name == c.sink.Topics.Layout.TransactionTopic:
		c.found.Warn("topics", "topic "+t.Name+" is compacted, so each END will erase its BEGIN", c.sink.alterCommand(t.Name, broker.CleanupPolicy+"=delete"))
	case broker.Compacts(policy) && (c.sink.Topics.Layout.OnlyDDL(t.Name) || c.sink.Topics.Layout.DDL == layout.DDLInline):
		c.found.Fail("topics", "topic "+t.Name+" is compacted, and DDL messages have no key", c.sink.alterCommand(t.Name, broker.CleanupPolicy+"=delete"))
	}
}

// checkTruncates warns of a truncate message that nothing orders against the rows of other partitions.
func (c *checker) checkTruncates(present []*broker.Topic, missing []broker.TopicSpec) {
	if !c.sink.Truncates {
		return
	}
	var names []string
	for _, t := range present {
		if len(t.Leaders) > 1 {
			names = append(names, t.Name)
		}
	}
	for _, spec := range missing {
		if spec.Partitions != 1 { // the broker's default may be any number
			names = append(names, spec.Name)
		}
	}
	if names != nil {
		c.found.Warn("truncates", "debezium.truncates sends TRUNCATE to one partition, so on a topic with several, a consumer "+
			"can apply it after newer rows and lose them, or before older rows and keep them: "+listTopics(names),
			"turn debezium.truncates off and set snapshot.resync_after_ddl: true, which sends a deletion for each key",
			"or give those topics one partition")
	}
}

func (c *checker) checkCutsTopic(t *broker.Topic) {
	if len(t.Leaders) != 1 {
		c.found.Warn("cuts", fmt.Sprintf("topic %s has %d partitions, but cuts go only to partition 0", t.Name, len(t.Leaders)),
			c.sink.command("kafka-topics.sh", "--delete", "--topic", t.Name), c.sink.createCommand(c.sink.Topics.Spec(t.Name)))
	}
	if broker.Compacts(t.Config[broker.CleanupPolicy]) {
		c.found.Warn("cuts", "topic "+t.Name+" is compacted, so it keeps only the newest cuts", c.sink.alterCommand(t.Name, broker.CleanupPolicy+"=delete"))
	}
}

// checkCompactionLag warns about topics in which a cut can stop being valid as soon as it is written.
func (c *checker) checkCompactionLag(present []*broker.Topic, missing []broker.TopicSpec) {
	cuts := c.sink.Topics.Layout.CutsTopic
	var names []string
	note := func(name string, config map[string]string) {
		hasRows := name != cuts && name != c.sink.State.Name && !c.sink.Topics.Layout.IsMetadata(name)
		if hasRows && broker.Compacts(config[broker.CleanupPolicy]) && cmp.Or(config[broker.CompactionLag], "0") == "0" {
			names = append(names, name)
		}
	}
	for _, t := range present {
		note(t.Name, t.Config)
	}
	for _, spec := range missing {
		note(spec.Name, spec.Required)
	}
	if cuts != "" && names != nil {
		c.found.Warn("cuts", "compaction may remove the version that a row had at a cut as soon as a later version is written, in "+listTopics(names),
			"allow for consumer lag, in topic_config and on existing topics: "+broker.CompactionLag+`: "3600000"`)
	}
}

func (c *checker) checkMissing(specs []broker.TopicSpec) error {
	var names, commands []string
	for _, spec := range specs {
		names, commands = append(names, spec.Name), append(commands, c.sink.createCommand(spec))
	}
	if !c.sink.Topics.Create && specs != nil {
		c.found.Fail("topics", "create_topics is off, and the cluster does not have "+listTopics(names), commands...)
		return nil
	}
	var denied, fix []string
	refused := map[string][]string{} // by reason
	for specs := range slices.Chunk(specs, broker.TopicsPerRequest) {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.ValidateOnly = true
		for _, spec := range specs {
			spec.Preferred = nil // a stream can run without these
			request.Topics = append(request.Topics, spec.Request())
		}
		response, err := request.RequestWith(c.link.Context(), c.link.Client())
		if err != nil {
			return err
		}
		for _, answer := range response.Topics {
			switch err := kerr.ErrorForCode(answer.ErrorCode); {
			case err == nil, errors.Is(err, kerr.TopicAlreadyExists):
			case errors.Is(err, kerr.InvalidTopicException) && c.sink.Topics.Layout.MayBeRenamed(answer.Topic):
			case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
				denied, fix = append(denied, answer.Topic), append(fix, c.sink.allow(topicResource, answer.Topic, kmsg.ACLOperationCreate))
			case answer.ErrorMessage != nil:
				refused[*answer.ErrorMessage] = append(refused[*answer.ErrorMessage], answer.Topic)
			default:
				refused[err.Error()] = append(refused[err.Error()], answer.Topic)
			}
		}
		c.link.Progress()
	}
	if denied != nil {
		c.found.Fail("acls", "the sink is not authorized to create "+listTopics(denied), fix...)
	}
	for _, reason := range slices.Sorted(maps.Keys(refused)) {
		c.found.Fail("topics", "the cluster would refuse to create "+listTopics(refused[reason])+": "+reason,
			"change replication_factor, partitions or topic_config to values that the cluster accepts")
	}
	return nil
}

func listTopics(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
