package broker

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks"
)

// ErrRejected marks an answer that no retry can change.
var ErrRejected = errors.New("the cluster rejects the configuration")

// permanent lists the answers that say so whatever the request. Denied access is not
// among them: secrets are rotated and ACLs are granted while a stream runs.
var permanent = []error{
	kerr.InvalidConfig, kerr.InvalidPartitions, kerr.InvalidTopicException, kerr.InvalidRequiredAcks,
	kerr.UnsupportedCompressionType, kerr.UnsupportedForMessageFormat,
}

// wrongLogin lists the answers that say so until a login has succeeded. After that they
// come from a session's renewal, as on MSK when credentials are about to expire.
var wrongLogin = []error{kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState}

type loginHook struct{ link *Link }

// OnBrokerConnect implements kgo.HookBrokerConnect. Its error includes the login's.
func (h loginHook) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		h.link.loggedIn.Store(true)
	}
}

// Reject marks err as one that stops the stream. It must not pass for an outage,
// which would fill the fallback.
func Reject(err error) error { return sinks.Fatal(fmt.Errorf("%w: %w", ErrRejected, err)) }

// Hold marks err as one that an administrator can fix while the stream waits. It is
// no outage either, and no reason to miss records.
func Hold(err error) error { return &sinks.RefusedError{Err: err, Miss: new(false)} }

func (l *Link) classify(err error) error {
	is := func(answer error) bool { return errors.Is(err, answer) }
	rejected := slices.ContainsFunc(permanent, is) || !l.loggedIn.Load() && slices.ContainsFunc(wrongLogin, is)
	if rejected && !is(ErrRejected) {
		return Reject(err)
	}
	return err
}

// creationError explains why a topic was not created.
func creationError(answer *kmsg.CreateTopicsResponseTopic) error {
	err := fmt.Errorf("creating topic %s: %w", answer.Topic, kerr.ErrorForCode(answer.ErrorCode))
	if answer.ErrorMessage != nil {
		err = fmt.Errorf("%w (%s)", err, *answer.ErrorMessage)
	}
	switch answer.ErrorCode {
	case kerr.InvalidReplicationFactor.Code: // a broker may only be down
		return Hold(fmt.Errorf("%w: start more brokers, or lower replication_factor and restart", err))
	case kerr.InvalidConfig.Code, kerr.InvalidPartitions.Code, kerr.PolicyViolation.Code, kerr.InvalidRequest.Code:
		return Reject(fmt.Errorf("%w: correct topic_config, partitions or replication_factor, or create the topic yourself", err))
	}
	return err
}
