package broker

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestARefusedHandshakeIsPermanentOnlyBeforeTheFirstLogin(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "u", "p"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	options := Options{
		Seeds: cluster.ListenAddrs(), SASL: SASL{Mechanism: Scram512, Username: "u", Password: "p"},
		SendTimeout: time.Minute, Log: slog.New(slog.DiscardHandler), Throttle: new(Throttle),
	}
	logIn := func(l *Link) error {
		client, err := l.NewClient()
		if err != nil {
			return err
		}
		defer client.Close()
		return client.Ping(l.Context())
	}

	err = options.Once(t.Context(), func(l *Link) error {
		if err := logIn(l); err != nil {
			t.Fatal(err)
		}
		cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
			response.ErrorCode = kerr.IllegalSaslState.Code
			return response, nil, true
		})
		return logIn(l)
	})
	if !errors.Is(err, kerr.IllegalSaslState) || errors.Is(err, ErrRejected) {
		t.Errorf("after a login: got %v, want an outage", err)
	}
	if err := options.Once(t.Context(), logIn); !errors.Is(err, ErrRejected) {
		t.Errorf("with no login: got %v, want %v", err, ErrRejected)
	}
}
