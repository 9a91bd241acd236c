package preflight

import (
	"encoding/json"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// With IAM, MSK ignores Kafka's ACLs and uses the identity's policy.

// iamStatement is a statement of an IAM policy.
type iamStatement struct {
	Effect   string
	Action   []string
	Resource string
}

var iamActions = map[string]map[kmsg.ACLOperation][]string{
	topicResource: {
		kmsg.ACLOperationWrite: {"DescribeTopic", "WriteData"}, kmsg.ACLOperationRead: {"ReadData"},
		kmsg.ACLOperationCreate: {"CreateTopic"}, kmsg.ACLOperationDescribeConfigs: {"DescribeTopicDynamicConfiguration"},
	},
	transactionResource: {kmsg.ACLOperationWrite: {"DescribeTransactionalId", "AlterTransactionalId"}},
}

// newIAMStatement writes placeholders in capitals for the parts of the cluster's ARN, which
// brokers do not reveal.
func newIAMStatement(kind, name string, actions ...string) string {
	statement := iamStatement{Effect: "Allow", Resource: strings.TrimSuffix("arn:aws:kafka:REGION:ACCOUNT:"+kind+"/CLUSTER/UUID/"+name, "/")}
	for _, action := range actions {
		statement.Action = append(statement.Action, "kafka-cluster:"+action)
	}
	text, _ := json.Marshal(statement) // strings cannot fail
	return string(text)
}

func (p permission) iamStatement() string {
	var actions []string
	for _, operation := range p.operations {
		actions = append(actions, iamActions[p.kind][operation]...)
	}
	if p.prefixed {
		p.name += "*"
	}
	return newIAMStatement(p.kind, p.name, actions...)
}

// iamPolicy returns the lines of a policy.
func iamPolicy(permissions []permission) []string {
	lines := []string{`{"Version":"2012-10-17","Statement":[`}
	for _, p := range permissions {
		lines = append(lines, "  "+p.iamStatement()+",")
	}
	return append(lines, "  "+newIAMStatement("cluster", "", "Connect", "WriteDataIdempotently"), "]}")
}
