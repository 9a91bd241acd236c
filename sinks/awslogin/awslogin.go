// Package awslogin holds the process's identity in AWS, with which it logs in to
// MSK and RDS. The identity comes from the AWS SDK's default chain.
//
// Deprecated: Exported only for Millrace's own packages.
package awslogin

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
)

const (
	// expiryWindow is how early credentials are renewed. MSK refuses a login whose
	// credentials are about to expire, with "Session too short".
	expiryWindow = 5 * time.Minute
	// noRegion makes STS reachable when no region is configured.
	noRegion = "aws-global"
)

// renewing holds the credential chain while its credentials are temporary, because the
// chain caches and renews those. Permanent keys are looked up for each login, so that
// their file can be replaced.
var renewing atomic.Pointer[aws.Config]

// Credentials returns credentials that are valid for a login now.
func Credentials(ctx context.Context) (aws.Credentials, error) {
	credentials, _, err := retrieve(ctx)
	return credentials, err
}

func retrieve(ctx context.Context) (_ aws.Credentials, region string, err error) {
	chain := renewing.Load()
	if chain == nil {
		loaded, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(noRegion),
			config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = expiryWindow }))
		if err != nil {
			return aws.Credentials{}, "", fmt.Errorf("reading AWS_ variables and the files in ~/.aws: %w", err)
		}
		chain = &loaded
	}
	credentials, err := chain.Credentials.Retrieve(ctx)
	if err != nil {
		renewing.Store(nil)
		return aws.Credentials{}, "", fmt.Errorf("no AWS credentials: give the pod, task or instance a role, "+
			"or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
	}
	if credentials.CanExpire {
		renewing.Store(chain)
	}
	return credentials, chain.Region, nil
}

// ErrNoRegion means that a token cannot be signed until the configuration is changed.
var ErrNoRegion = errors.New("the host name contains no AWS region: connect to the RDS endpoint, or set AWS_REGION")

// rdsRegion matches the region next to the label "rds". In China that label comes first.
var rdsRegion = regexp.MustCompile(`\.([a-z]+(?:-[a-z]+)+-\d+)\.rds\.|\.rds\.(cn-[a-z]+-\d+)\.`)

// RDSToken returns an IAM password for a user that is valid for 15 minutes. The endpoint is HOST:PORT.
func RDSToken(ctx context.Context, endpoint, user string) (string, error) {
	credentials, region, err := retrieve(ctx)
	if err != nil {
		return "", err
	}
	endpoint = strings.ToLower(endpoint)
	if named := rdsRegion.FindStringSubmatch(endpoint); named != nil {
		region = named[1] + named[2]
	}
	if region == noRegion {
		return "", ErrNoRegion
	}
	return auth.BuildAuthToken(ctx, endpoint, region, user,
		aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return credentials, nil }))
}
