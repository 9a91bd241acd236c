package topics

import (
	"regexp"
	"slices"
)

// Group holds the settings with which some topics are created.
type Group struct {
	Include, Exclude     []*regexp.Regexp
	Partitions, Replicas int
	Config               map[string]string
}

// groupOf returns the first group that matches the topic, or else the policy's own settings.
func (p *Policy) groupOf(topic string) Group {
	matches := func(expression *regexp.Regexp) bool { return expression.MatchString(topic) }
	for _, group := range p.Groups {
		if slices.ContainsFunc(group.Include, matches) && !slices.ContainsFunc(group.Exclude, matches) {
			return group
		}
	}
	return Group{Partitions: p.Partitions, Replicas: p.Replicas, Config: p.Config}
}
