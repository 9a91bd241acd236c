package broker

import (
	"errors"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
)

// MayPass reports whether a request is worth retrying: its connection failed, or the broker's error is
// retriable.
func MayPass(err error) bool {
	refusal, answered := errors.AsType[*kerr.Error](err)
	return !answered || refusal.Retriable || errors.Is(err, kerr.ConcurrentTransactions)
}

// IsDisconnect reports whether a connection could not be made, or has broken.
func IsDisconnect(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	return failed || errors.Is(err, io.EOF)
}
