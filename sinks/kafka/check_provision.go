package kafka

import (
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/shell"
)

// TopicCommands returns the shell commands that create the sink's topics, but for
// those that outbox events name.
func (s *KafkaSender) TopicCommands(tables func() ([]change.TableName, error)) ([]string, error) {
	var names []change.TableName
	if slices.ContainsFunc(s.sink.templates(), func(t *routing.Template) bool { return t.Fixed() == "" }) {
		var err error
		if names, err = tables(); err != nil {
			return nil, err
		}
	}
	commands := []string{s.sink.createCommand(s.sink.stateSpec())}
	for _, topic := range s.sink.topicsOf(names) {
		commands = append(commands, s.sink.createCommand(s.sink.spec(topic)))
	}
	return commands, nil
}

// ACLCommands returns the shell commands that allow the sink all that it does.
// Where topics share a prefix, they cover tables that are yet to be created.
func (s *KafkaSender) ACLCommands(tables func() ([]change.TableName, error)) ([]string, error) {
	c := s.sink
	commands := []string{c.allow("--topic", c.stateTopic, c.operations(c.stateTopic)...)}
	if c.transactional() {
		commands = append(commands, c.allow("--transactional-id", c.transactionalID, kmsg.ACLOperationWrite))
	}
	var prefixes []string
	var names []change.TableName
	for _, template := range c.templates() {
		var err error
		switch prefix := prefixOf(template); {
		case template.Fixed() != "":
		case prefix != "" && len(c.TopicRewrites) == 0:
			prefixes = append(prefixes, prefix)
		case names == nil:
			if names, err = tables(); err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(prefixes)
	for _, prefix := range slices.Compact(prefixes) {
		commands = append(commands, c.allow("--topic", prefix, c.operations("")...)+" --resource-pattern-type prefixed")
	}
	for _, topic := range c.topicsOf(names) {
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(topic, prefix) }) {
			commands = append(commands, c.allow("--topic", topic, c.operations(topic)...))
		}
	}
	return commands, nil
}

// templates lists all that name topics of messages.
func (s *sink) templates() []*routing.Template {
	templates := []*routing.Template{s.router.Default.Topic}
	for _, rule := range s.router.Rules {
		if rule.Topic != nil {
			templates = append(templates, rule.Topic)
		}
	}
	if s.DDL == ddlTopic {
		templates = append(templates, s.ddlTemplate)
	}
	if len(s.Outbox.Tables) > 0 {
		templates = append(templates, s.outbox.Topic)
	}
	return templates
}

// prefixOf returns what all names of a template begin with.
func prefixOf(t *routing.Template) string {
	a := t.EventTopic(change.TableName{Database: "a", Name: "a"}, "a")
	b := t.EventTopic(change.TableName{Database: "b", Name: "b"}, "b")
	for !strings.HasPrefix(b, a) {
		a = a[:len(a)-1]
	}
	return a
}

// topicsOf lists, in order, the topics with fixed names and those of the tables.
func (s *sink) topicsOf(tables []change.TableName) []string {
	topics := map[string]bool{}
	for _, template := range s.templates() {
		topics[template.Fixed()] = true
	}
	for _, table := range tables {
		if s.outboxTables.Has(table) {
			continue
		}
		topics[s.topicOf(table)] = true
		if s.DDL == ddlTopic {
			topics[s.ddlTemplate.Topic(table)] = true
		}
	}
	delete(topics, "")
	return slices.Sorted(maps.Keys(topics))
}

// operations lists what the sink does to a topic. Write implies Describe.
func (s *sink) operations(topic string) []kmsg.ACLOperation {
	operations := []kmsg.ACLOperation{kmsg.ACLOperationWrite, kmsg.ACLOperationDescribeConfigs}
	if topic == s.stateTopic {
		operations = append(operations, kmsg.ACLOperationRead)
	}
	if s.CreateTopics {
		operations = append(operations, kmsg.ACLOperationCreate)
	}
	return operations
}

var aclNames = map[kmsg.ACLOperation]string{
	kmsg.ACLOperationRead: "Read", kmsg.ACLOperationWrite: "Write", kmsg.ACLOperationCreate: "Create", kmsg.ACLOperationDescribeConfigs: "DescribeConfigs",
}

func (s *sink) allow(flag, name string, operations ...kmsg.ACLOperation) string {
	words := []string{"--add", "--allow-principal", "User:" + s.principal()}
	for _, operation := range operations {
		words = append(words, "--operation", aclNames[operation])
	}
	return s.command("kafka-acls.sh", append(words, flag, name)...)
}

// principal is the name that brokers give the sink, unless they map it to another.
func (s *sink) principal() string {
	switch {
	case s.SASL.Username != "":
		return s.SASL.Username
	case s.SASL.ClientID != "":
		return s.SASL.ClientID
	case s.SASL.Mechanism != "":
		return "PRINCIPAL"
	}
	text, _ := os.ReadFile(s.TLS.CertFile) // with none, the sink is anonymous
	if block, _ := pem.Decode(text); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return certificate.Subject.String()
		}
	}
	return "ANONYMOUS"
}

func (s *sink) createCommand(spec topicSpec) string {
	words := []string{"--create", "--if-not-exists", "--topic", spec.name}
	if spec.partitions > 0 {
		words = append(words, "--partitions", strconv.Itoa(spec.partitions))
	}
	if s.ReplicationFactor > 0 {
		words = append(words, "--replication-factor", strconv.Itoa(s.ReplicationFactor))
	}
	config := maps.Clone(spec.preferred)
	maps.Copy(config, spec.required)
	for _, name := range slices.Sorted(maps.Keys(config)) {
		words = append(words, "--config", name+"="+config[name])
	}
	return s.command("kafka-topics.sh", words...)
}

func (s *sink) alterCommand(topic, setting string) string {
	return s.command("kafka-configs.sh", "--alter", "--topic", topic, "--add-config", setting)
}

// command writes a call of one of Kafka's tools, for an administrator to run.
func (s *sink) command(tool string, arguments ...string) string {
	words := []string{tool, "--bootstrap-server", s.seeds()[0]}
	if s.TLS.Enabled() || s.SASL.Mechanism != "" {
		words = append(words, "--command-config", "admin.properties")
	}
	words = append(words, arguments...)
	for i, word := range words {
		words[i] = shell.Quote(word)
	}
	return strings.Join(words, " ")
}
