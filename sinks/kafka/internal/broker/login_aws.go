package broker

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/twmb/franz-go/pkg/sasl"
	msk "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/millrace-cdc/millrace/sinks"
)

// ecsCredentials is where ECS serves a task's role.
const ecsCredentials = "http://169.254.170.2"

func awsMechanism() sasl.Mechanism {
	cache := aws.NewCredentialsCache(awsProvider())
	return msk.ManagedStreamingIAM(func(ctx context.Context) (msk.Auth, error) {
		found, err := cache.Retrieve(ctx)
		if err != nil {
			return msk.Auth{}, fmt.Errorf("no AWS credentials: give the pod, task or instance a role, "+
				"or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
		}
		return msk.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken, UserAgent: "millrace"}, nil
	})
}

// awsProvider chooses among the sources of credentials that a server has, in the
// SDK's order. The SDK's config package would add profiles and single sign-on,
// and take twice as much of the binary.
func awsProvider() aws.CredentialsProvider {
	if id := os.Getenv("AWS_ACCESS_KEY_ID"); id != "" {
		return credentials.NewStaticCredentialsProvider(id, os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN"))
	}
	if file := os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"); file != "" {
		client := sts.New(sts.Options{Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "aws-global")})
		return stscreds.NewWebIdentityRoleProvider(client, os.Getenv("AWS_ROLE_ARN"), stscreds.IdentityTokenFile(file))
	}
	if path := os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return endpointcreds.New(ecsCredentials + path)
	}
	if address := os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI"); address != "" {
		return endpointcreds.New(address, func(o *endpointcreds.Options) {
			o.AuthorizationToken = os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
			if file := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); file != "" {
				o.AuthorizationTokenProvider = endpointcreds.TokenProviderFunc(func() (string, error) { return sinks.ReadSecret("", file) })
			}
		})
	}
	return ec2rolecreds.New() // which heeds AWS_EC2_METADATA_DISABLED
}
