package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MessageLimits returns choices for max.message.bytes: the wanted one, and then what
// Confluent Cloud's larger and smaller clusters allow.
func MessageLimits(wanted int) []string {
	choices := []string{strconv.Itoa(wanted)}
	for _, allowed := range [...]int{20 << 20, 8 << 20} {
		if allowed < wanted {
			choices = append(choices, strconv.Itoa(allowed))
		}
	}
	return choices
}

// Settings returns the required settings, and the first choice of each other one.
func (spec TopicSpec) Settings() map[string]string {
	settings := map[string]string{}
	for name, choices := range spec.Preferred {
		settings[name] = choices[0]
	}
	maps.Copy(settings, spec.Required)
	return settings
}

// LastChoices returns the spec with the settings that the strictest known cluster accepts.
func (spec TopicSpec) LastChoices() TopicSpec {
	last := map[string][]string{}
	for name, choices := range spec.Preferred {
		last[name] = choices[len(choices)-1:]
	}
	spec.Preferred = last
	return spec
}

func objectsToSettings(err error) bool {
	return errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig)
}

// agreements caches which preferred settings a cluster accepts, for each set of requested settings.
type agreements map[string]map[string][]string

// concede returns the spec to try after the cluster has rejected a topic's settings. It first
// returns the choices that pass validation. If those are rejected too, it returns only the
// required settings.
func (a agreements) concede(l *Link, spec TopicSpec) (_ TopicSpec, err error) {
	if spec.negotiated {
		l.options.Log.Warn("the cluster rejected a topic's settings; using the cluster's defaults for the optional ones",
			"topic", spec.Name, "settings", slices.Sorted(maps.Keys(spec.Preferred)))
		spec.Preferred = nil
		return spec, nil
	}
	asked := fmt.Sprint(spec.Required, spec.Preferred)
	if _, known := a[asked]; !known {
		if a[asked], err = l.negotiate(spec); err != nil {
			return spec, err
		}
	}
	spec.Preferred, spec.negotiated = a[asked], true
	return spec, nil
}

// negotiate validates each preferred setting separately, because a cluster reports only
// the first problem, in wording that varies.
func (l *Link) negotiate(spec TopicSpec) (map[string][]string, error) {
	trial := spec
	trial.Preferred = nil
	if objection, err := l.objection(trial); objection != nil || err != nil {
		return nil, err // a required setting is the problem
	}
	agreed := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(spec.Preferred)) {
		var first error
		value := "the cluster's default"
		for _, choice := range spec.Preferred[name] {
			trial.Preferred = map[string][]string{name: {choice}}
			objection, err := l.objection(trial)
			if err != nil {
				return nil, err
			}
			if objection == nil {
				agreed[name], value = []string{choice}, choice
				break
			}
			first = cmp.Or(first, objection)
		}
		if first != nil {
			l.options.Log.Warn("the cluster rejected a topic setting; using another value",
				"topic", spec.Name, "setting", name, "wanted", spec.Preferred[name][0], "using", value, "reason", first)
		}
	}
	return agreed, nil
}

// objection returns why the cluster would reject a topic's settings. It creates nothing.
func (l *Link) objection(spec TopicSpec) (objection, err error) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics, request.ValidateOnly = []kmsg.CreateTopicsRequestTopic{spec.Request()}, true
	response, err := request.RequestWith(l.ctx, l.client)
	if err != nil {
		return nil, fmt.Errorf("creating topic %s: %w", spec.Name, err)
	}
	l.Progress()
	for _, answer := range response.Topics {
		objection = kerr.ErrorForCode(answer.ErrorCode)
		if !objectsToSettings(objection) {
			return nil, nil // the actual creation reports any other error
		}
		if answer.ErrorMessage != nil {
			objection = errors.New(*answer.ErrorMessage)
		}
	}
	return objection, nil
}
