package platforms_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const awsKey, awsSecret, awsRegion = "AKIDEXAMPLE", "hunter2", "eu-west-1"

// acceptsToken verifies Signature Version 4 as RDS does, without the SDK that has made it.
func acceptsToken(token, endpoint, user string) bool {
	host, text, _ := strings.Cut(token, "?")
	query, err := url.ParseQuery(text)
	signature, stamp := query.Get("X-Amz-Signature"), query.Get("X-Amz-Date")
	signed, stampErr := time.Parse("20060102T150405Z", stamp)
	if err != nil || stampErr != nil || time.Since(signed) > 15*time.Minute || strings.TrimSuffix(host, "/") != endpoint ||
		query.Get("Action") != "connect" || query.Get("DBUser") != user {
		return false
	}
	query.Del("X-Amz-Signature")
	scope := []string{stamp[:8], awsRegion, "rds-db", "aws4_request"}
	request := fmt.Sprintf("GET\n/\n%s\nhost:%s\n\nhost\n%x", query.Encode(), endpoint, sha256.Sum256(nil))
	key := []byte("AWS4" + awsSecret)
	for _, part := range append(scope, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, strings.Join(scope, "/"), sha256.Sum256([]byte(request)))) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return signature == hex.EncodeToString(key)
}

// rdsLogin asks for the password in clear text over TLS, and lets a good token in as the server's root.
func rdsLogin(config *tls.Config) func(client, server net.Conn) {
	const clientSSL, userOffset = 0x800, 32
	return func(plain, server net.Conn) {
		greeting, err := readPacket(server)
		if err != nil {
			return
		}
		capabilities := greeting.payload[bytes.IndexByte(greeting.payload, 0)+14:]
		binary.LittleEndian.PutUint16(capabilities, binary.LittleEndian.Uint16(capabilities)|clientSSL)
		_ = greeting.write(plain)
		_, _ = readPacket(plain) // the request for TLS
		client := tls.Server(plain, config)
		response, err := readPacket(client)
		if err != nil {
			return
		}
		user, rest, _ := bytes.Cut(response.payload[userOffset:], []byte{0})
		_ = packet{3, []byte("\xfemysql_clear_password\x00")}.write(client)
		password, _ := readPacket(client)
		token, terminated := strings.CutSuffix(string(password.payload), "\x00")
		if !terminated || !acceptsToken(token, plain.LocalAddr().String(), string(user)) {
			_ = errorPacket(5, 1045, "#28000Access denied").write(client)
			return
		}
		login := binary.LittleEndian.AppendUint32(nil, binary.LittleEndian.Uint32(response.payload)&^clientSSL)
		login = append(append(login, response.payload[4:userOffset]...), "root\x00\x00"...)
		_ = packet{1, append(login, rest[1+rest[0]:]...)}.write(server)
		if ok, err := readPacket(server); err == nil && (packet{5, ok.payload}).write(client) == nil {
			relay(client, server, nil, nil)
		}
	}
}

func TestRDSIAMLogin(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent, "AWS_PROFILE": "",
		"AWS_ACCESS_KEY_ID": awsKey, "AWS_SECRET_ACCESS_KEY": awsSecret, "AWS_SESSION_TOKEN": strings.Repeat("s3ssion+/", 120),
		"AWS_REGION": awsRegion, "AWS_DEFAULT_REGION": "",
	} {
		t.Setenv(name, value)
	}
	server, certificates := anyShared(t), harness.NewCertificates(t)
	certificate, err := tls.LoadX509KeyPair(certificates.Server, certificates.Server)
	must(t, err)
	rds := standIn(t, server, rdsLogin(&tls.Config{Certificates: []tls.Certificate{certificate}}))
	s := oneRow(t, server, rds)
	s.Source["url"], s.Source["auth"] = "mysql://cdc@"+rds.Addr, "aws-rds-iam"
	if result := s.Run("run"); result.Code != 2 || !strings.Contains(result.Stderr, "only over TLS") {
		t.Errorf("without TLS: exit code %d\n%s", result.Code, result.Stderr)
	}

	s.Source["tls"] = harness.Keys{"ca_file": certificates.CA}
	s.CatchUp()
	expectDumped(t, s, copiedRow)

	t.Setenv("AWS_SECRET_ACCESS_KEY", "revoked")
	log := stops(t, s)
	mentions(t, log, "rds-db:connect")
	if strings.Contains(log, "s3ssion") {
		t.Errorf("the log has the token:\n%s", log)
	}
	t.Setenv("AWS_REGION", "")
	mentions(t, stops(t, s), "set AWS_REGION")
}
