package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-cdc/millrace/sinks"
)

func TestCheckReadsTheBrokersLimitOnTransactions(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		const setting = "transaction.max.timeout.ms"
		for limit, tooShort := range map[string]bool{"1000": true, "900000": false} {
			found := newRig(t, kfake.BrokerConfigs(map[string]string{setting: limit})).newProcess().Check(t.Context(), nil)
			if strings.Contains(fmt.Sprint(found.At(sinks.LevelError)), setting+" is "+limit) != tooShort {
				t.Errorf("with a limit of %s: %v", limit, found)
			}
		}
	})
}
