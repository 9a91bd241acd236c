package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/sasl"
	msk "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/millrace-cdc/millrace/sinks/awslogin"
)

func awsMechanism() sasl.Mechanism {
	return msk.ManagedStreamingIAM(func(ctx context.Context) (msk.Auth, error) {
		found, err := awslogin.Credentials(ctx)
		return msk.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken, UserAgent: "millrace"}, err
	})
}
