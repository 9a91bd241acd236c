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

// ErrRejected marks a broker error that retrying cannot fix.
var ErrRejected = errors.New("the cluster rejects the configuration")

// permanent lists the errors that are fatal for any request. Authorization errors are
// not among them, because secrets are rotated and ACLs are granted while a stream runs.
var permanent = []error{
	kerr.InvalidConfig, kerr.InvalidPartitions, kerr.InvalidTopicException, kerr.InvalidRequiredAcks,
	kerr.UnsupportedCompressionType, kerr.UnsupportedForMessageFormat,
}

// wrongLogin lists the errors that are fatal until a login has succeeded. After that
// they come from reauthentication, for example on MSK when credentials are about to
// expire.
var wrongLogin = []error{kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState}

type loginHook struct{ link *Link }

// OnBrokerConnect implements kgo.HookBrokerConnect. The error may be an authentication error.
func (h loginHook) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		h.link.loggedIn.Store(true)
	}
}

// Reject marks err as fatal to the stream. If it were treated as an outage, the fallback would fill up.
func Reject(err error) error { return sinks.Fatal(fmt.Errorf("%w: %w", ErrRejected, err)) }

// Hold marks err as one that an administrator can fix while the stream waits. Such an
// error is not treated as an outage, and does not cause records to be skipped.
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
	case kerr.InvalidReplicationFactor.Code: // a broker may just be down
		return Hold(fmt.Errorf("%w: start more brokers, or lower replication_factor and restart", err))
	case kerr.InvalidConfig.Code, kerr.InvalidPartitions.Code, kerr.PolicyViolation.Code, kerr.InvalidRequest.Code:
		return Reject(fmt.Errorf("%w: correct topic_config, partitions or replication_factor, or create the topic yourself", err))
	}
	return err
}
