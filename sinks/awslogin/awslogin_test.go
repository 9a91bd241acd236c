package awslogin

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// isolate leaves the credential chain only the files that it returns, and no access to instance
// metadata.
func isolate(t *testing.T) (config, credentials string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	config, credentials = filepath.Join(t.TempDir(), "config"), filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1") // a request that misses the stand-in stays on this machine
	t.Setenv("NO_PROXY", "localhost")
	t.Setenv("AWS_CONFIG_FILE", config)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", credentials)
	renewing.Store(nil)
	return config, credentials
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func expectKey(t *testing.T, want string) {
	t.Helper()
	if got, err := Credentials(t.Context()); err != nil || got.AccessKeyID != want {
		t.Fatalf("got key %q and error %v, want %q", got.AccessKeyID, err, want)
	}
}

func TestAProfileIsReadForEachLogin(t *testing.T) {
	_, credentials := isolate(t)
	t.Setenv("AWS_PROFILE", "cdc")
	for _, key := range []string{"FIRST", "SECOND"} {
		write(t, credentials, "[cdc]\naws_access_key_id = "+key+"\naws_secret_access_key = s\n")
		expectKey(t, key)
	}
}

// startSTS issues the keys ROLE1, ROLE2 and so on. The first is about to expire.
func startSTS(t *testing.T) {
	var issued atomic.Int32
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		number, life := issued.Add(1), time.Hour
		if number == 1 {
			life = 4 * time.Minute
		}
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>ROLE%d</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.FormValue("Action"), number, time.Now().Add(life).UTC().Format(time.RFC3339))
	}))
	t.Cleanup(sts.Close)
	t.Setenv("AWS_ENDPOINT_URL_STS", sts.URL) // the chain ignores AWS_ENDPOINT_URL
}

func TestARoleIsRenewedBeforeItExpires(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/cdc"
	for name, configure := range map[string]func(t *testing.T, config string){
		"assumed by a profile": func(t *testing.T, config string) {
			write(t, config, "[default]\nrole_arn = "+role+"\nsource_profile = base\n[profile base]\naws_access_key_id = BASE\naws_secret_access_key = s\n")
		},
		"of a web identity": func(t *testing.T, config string) {
			write(t, config+".token", "jwt")
			t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", config+".token")
			t.Setenv("AWS_ROLE_ARN", role)
		},
	} {
		t.Run(name, func(t *testing.T) {
			config, _ := isolate(t)
			startSTS(t)
			configure(t, config)
			for _, key := range []string{"ROLE1", "ROLE2", "ROLE2"} {
				expectKey(t, key)
			}
		})
	}
}

func TestMissingCredentialsAreExplained(t *testing.T) {
	isolate(t)
	if _, err := Credentials(t.Context()); err == nil || !strings.Contains(err.Error(), "AWS_PROFILE") {
		t.Errorf("got %v", err)
	}
}

func TestTheRegionOfAToken(t *testing.T) {
	isolate(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "KEY")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
	if _, err := RDSToken(t.Context(), "localhost:3306", "cdc"); !errors.Is(err, ErrNoRegion) {
		t.Errorf("got %v", err)
	}
	t.Setenv("AWS_REGION", "us-east-2")
	for host, region := range map[string]string{
		"localhost": "us-east-2",
		"my-db-1.cluster-c1.EU-West-1.rds.localhost": "eu-west-1",
		"db.c1.us-gov-west-1.rds.localhost":          "us-gov-west-1",
		"db.c1.rds.cn-north-1.localhost":             "cn-north-1",
	} {
		token, err := RDSToken(t.Context(), host+":3306", "cdc")
		if err != nil || !strings.Contains(token, url.QueryEscape("/"+region+"/rds-db/")) {
			t.Errorf("%s: got %q, %v", host, token, err)
		}
	}
}
