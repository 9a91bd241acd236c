package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *checker) checkTopics(routes []string) error {
	located, err := c.locate(routes...)
	if err != nil {
		return err
	}
	var present []*topicInfo
	var missing []topicSpec
	for routes := range slices.Chunk(routes, topicsPerRequest) {
		var topics []*topicInfo
		for _, route := range routes {
			topics = append(topics, located[route])
		}
		if topics, err = c.checkACLs(topics); err != nil {
			return err
		}
		for _, t := range topics {
			switch {
			case t.missing() && t.name == c.stateTopic:
				missing = append(missing, c.stateSpec())
			case t.missing():
				missing = append(missing, c.spec(t.name))
			case t.err != nil:
				c.Fail("topics", fmt.Sprintf("topic %s: %v", t.name, t.err))
			default:
				present = append(present, t)
			}
		}
		c.progress(0)
	}
	if err := c.configure(present...); err != nil {
		return err
	}
	for _, t := range present {
		c.checkTopic(t)
	}
	if err := c.checkMissing(missing); err != nil {
		return err
	}
	c.Pass("acls", "the sink may do all that it needs to")
	if len(present)+len(missing) == len(routes) {
		c.Pass("topics", fmt.Sprintf("%d there, %d to be created", len(present), len(missing)))
	}
	return nil
}

// checkACLs returns the topics that the sink may look at.
func (c *checker) checkACLs(topics []*topicInfo) ([]*topicInfo, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for _, t := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &t.name})
	}
	response, err := request.RequestWith(c.ctx, c.client.Broker(int(c.brokers[0].NodeID)))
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
	topics = slices.DeleteFunc(topics, func(t *topicInfo) bool {
		hidden := errors.Is(t.err, kerr.TopicAuthorizationFailed)
		bits, told := allowed[t.name]
		lacking := slices.DeleteFunc(c.operations(t.name), func(operation kmsg.ACLOperation) bool {
			// Create can come from the cluster's ACLs too, so checkMissing tries it.
			return !hidden && (!told || bits&(1<<operation) != 0 || operation == kmsg.ACLOperationCreate)
		})
		if len(lacking) > 0 {
			names, fix = append(names, t.name), append(fix, c.allow("--topic", t.name, lacking...))
		}
		return hidden
	})
	if names != nil {
		c.Fail("acls", "the sink may not do all that it needs to on "+listTopics(names), fix...)
	}
	return topics, nil
}

func (c *checker) checkTopic(t *topicInfo) {
	policy, known := t.config[cleanupPolicy]
	switch {
	case slices.Contains(t.leaders, -1):
		c.Fail("topics", "a partition of topic "+t.name+" has no leader", "bring back the brokers that hold it")
	case t.name == c.stateTopic && len(t.leaders) != 1:
		c.Fail("topics", fmt.Sprintf("state topic %s has %d partitions, and must have one", t.name, len(t.leaders)),
			c.command("kafka-topics.sh", "--delete", "--topic", t.name), c.createCommand(c.stateSpec()))
	case !known:
	case t.name == c.stateTopic:
		if policy != "compact" {
			c.Fail("topics", fmt.Sprintf("state topic %s has %s=%s, so Kafka would delete checkpoints", t.name, cleanupPolicy, policy),
				c.alterCommand(t.name, cleanupPolicy+"=compact"))
		}
	case compacts(policy) && (c.onlyDDL(t.name) || c.DDL == ddlInline):
		c.Fail("topics", "topic "+t.name+" is compacted, and DDL messages have no key", c.alterCommand(t.name, cleanupPolicy+"=delete"))
	}
}

func (c *checker) checkMissing(specs []topicSpec) error {
	var names, commands []string
	for _, spec := range specs {
		names, commands = append(names, spec.name), append(commands, c.createCommand(spec))
	}
	if !c.CreateTopics && specs != nil {
		c.Fail("topics", "create_topics is off, and the cluster lacks "+listTopics(names), commands...)
		return nil
	}
	var denied, fix []string
	refused := map[string][]string{} // by reason
	for specs := range slices.Chunk(specs, topicsPerRequest) {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.ValidateOnly = true
		for _, spec := range specs {
			spec.preferred = nil // which a stream does without
			request.Topics = append(request.Topics, c.createRequest(spec))
		}
		response, err := request.RequestWith(c.ctx, c.client)
		if err != nil {
			return err
		}
		for _, answer := range response.Topics {
			switch err := kerr.ErrorForCode(answer.ErrorCode); {
			case err == nil, errors.Is(err, kerr.TopicAlreadyExists):
			case errors.Is(err, kerr.InvalidTopicException) && c.mayBeRenamed(answer.Topic):
			case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
				denied, fix = append(denied, answer.Topic), append(fix, c.allow("--topic", answer.Topic, kmsg.ACLOperationCreate))
			case answer.ErrorMessage != nil:
				refused[*answer.ErrorMessage] = append(refused[*answer.ErrorMessage], answer.Topic)
			default:
				refused[err.Error()] = append(refused[err.Error()], answer.Topic)
			}
		}
		c.progress(0)
	}
	if denied != nil {
		c.Fail("acls", "the sink may not create "+listTopics(denied), fix...)
	}
	for _, reason := range slices.Sorted(maps.Keys(refused)) {
		c.Fail("topics", "the cluster would not create "+listTopics(refused[reason])+": "+reason,
			"change replication_factor, partitions or topic_config to suit it")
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
