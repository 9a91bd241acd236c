package migrate

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// serverURL returns a source's URL, with a variable for the password.
func (t *translation) serverURL(address, addressKey, user string, passwordKeys ...string) string {
	if strings.ContainsAny(address, "@/?") {
		t.refuse(addressKey, "it holds more than a host and a port")
	}
	if user == "" {
		user = t.variable("MYSQL_USER", "the user that reads the binlog")
	} else if !strings.Contains(user, variableStart) {
		user = url.User(user).String()
	}
	if password := t.secret(passwordVariable, passwordKeys...); password != "" {
		user += ":" + password
	} else {
		t.warn("The file has no password for the source. If " + t.program + " had one from elsewhere, set source.password_file.")
	}
	return "mysql://" + user + "@" + address
}

const passwordVariable = "MYSQL_PASSWORD"

func joinHostPort(host, port string) string {
	if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") {
		host = "[" + host + "]"
	}
	return host + ":" + cmp.Or(port, "3306")
}

var tlsModes = map[string]string{
	"required": "no-verify", "trust": "no-verify", "verify_ca": "verify", "verify_identity": "verify", "verify_full": "verify",
}

// sourceTLS carries over the mode of MySQL's or MariaDB's JDBC driver, and returns ours.
func (t *translation) sourceTLS(key, otherwise string) string {
	theirs := strings.ReplaceAll(t.word(key, otherwise), "-", "_")
	mode := tlsModes[theirs]
	switch {
	case theirs == "preferred":
		t.warn(t.program + " used TLS if the server offered it. Millrace does only if source.tls.mode is set.")
	case mode != "":
		t.source.set("tls.mode", mode, key)
	case theirs != "disabled" && theirs != "disable":
		t.differ(key, "Millrace does not know this TLS mode")
	}
	if mode != "" {
		t.warn("Millrace cannot read Java key stores. If the server has a private CA, " +
			"put its certificate in source.tls.ca_file. Put any client certificate in source.tls.cert_file and " +
			"key_file. All are PEM files. With ca_file, mode verify-ca skips the host name check.")
	}
	return mode
}

// jaasOption matches whole options, so that no part of a quoted password is mistaken for one.
var jaasOption = regexp.MustCompile(`(?s)(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"?|'([^']*)'?|([^\s;]+))`)

func jaasUser(config string) string {
	for _, option := range jaasOption.FindAllStringSubmatch(config, -1) {
		if option[1] == "username" && !strings.ContainsAny(cmp.Or(option[2:]...), " \t=\\") { // otherwise its quotes are unbalanced
			return cmp.Or(option[2:]...)
		}
	}
	return ""
}

// producer carries over the properties of a Java producer. For each property, named returns its
// possible keys, in order of precedence.
func (t *translation) producer(named func(property string) []string) {
	brokers, key := t.text(named("bootstrap.servers")...)
	var list []string
	for _, broker := range splitList(brokers) {
		_, address, hasScheme := strings.Cut(broker, "://")
		if hasScheme {
			broker = address
		}
		list = append(list, broker)
	}
	if len(list) == 0 {
		list = []string{t.variable("KAFKA_BROKERS", "the brokers, as HOST:PORT,HOST:PORT")}
	}
	t.sink.set("brokers", list, key)
	if strings.Contains(brokers, "@") {
		t.refuse(key, "it holds more than hosts and ports")
	} else if strings.Contains(key, "history") {
		t.warn("The brokers are those of the schema history. If the topics are elsewhere, give the worker's properties with --worker.")
	}

	protocol, key := t.get(named("security.protocol")...)
	protocol = strings.ToUpper(protocol)
	if strings.HasSuffix(protocol, "SSL") {
		t.sink.set("tls.mode", "verify", key)
		t.warn("Millrace cannot read Java key stores. If the brokers have a private CA, " +
			"put its certificate in the sink's tls.ca_file. Put any client certificate in tls.cert_file and " +
			"tls.key_file. All are PEM files.")
	}
	if strings.HasPrefix(protocol, "SASL") {
		t.sasl(named, key)
	}
	if codec, key := t.get(named("compression.type")...); codec != "" {
		t.sink.set("compression", strings.ToLower(codec), key)
	}
	for _, property := range []string{"partitioner.class", "interceptor.classes"} {
		if class, key := t.text(named(property)...); strings.Contains(class, ",") || class != "" && !slices.Contains(inertClasses, simpleName(class)) {
			t.differ(key, "Millrace cannot run Java classes")
		}
	}
	if ignores, key := t.get(named("partitioner.ignore.keys")...); strings.EqualFold(ignores, "true") {
		t.differ(key, "Millrace keeps each key on one partition")
	}
}

// inertClasses change neither a record nor its partition.
var inertClasses = []string{"DefaultPartitioner", "MonitoringProducerInterceptor"}

func (t *translation) sasl(named func(string) []string, protocolKey string) {
	mechanism, key := t.get(named("sasl.mechanism")...)
	mechanism = strings.ToLower(mechanism)
	switch mechanism {
	case "aws_msk_iam":
		t.sink.set("sasl.mechanism", "aws-msk-iam", key)
	case "plain", "scram-sha-256", "scram-sha-512":
		t.sink.set("sasl.mechanism", mechanism, key)
		jaas, jaasKey := t.text(named("sasl.jaas.config")...)
		t.sink.set("sasl.username", cmp.Or(jaasUser(jaas), t.variable("KAFKA_USER", "the user that logs in to the brokers")), jaasKey)
		t.sink.set("sasl.password", t.variable("KAFKA_PASSWORD", "the password for the brokers"), "")
		if mechanism == "plain" && !t.sink.has("tls") {
			t.sink.set("sasl.allow_cleartext", true, protocolKey)
			t.warn("As with " + t.program + ", the password for the brokers crosses the network in the clear. TLS or SCRAM would protect it.")
		}
	default:
		t.differ(cmp.Or(key, protocolKey), "Millrace does not support Kerberos, "+
			"and OAUTHBEARER must be set up by hand under the sink's sasl")
	}
}
