package rabbitmq_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const serverName = "mq.example.com"

// certificates returns a new authority's, and one that it has signed with its key, as PEM.
func certificates(t *testing.T) (ca, cert, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	encode := func(kind string, der []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
	}
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	sign := func(template *x509.Certificate) []byte {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, authority, private.Public(), private)
		return encode("CERTIFICATE", der, err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	return sign(authority), sign(&x509.Certificate{Subject: pkix.Name{CommonName: serverName}, DNSNames: []string{serverName}}), encode("PRIVATE KEY", der, err)
}

const secured = `metadata:
  name: mq
  namespace: shop
  labels: {rabbitmq.com/pauseReconciliation: "%t"}
spec:
  tls: {secretName: cert, caSecretName: cert, disableNonTLSListeners: %t}
  rabbitmq:
    additionalPlugins: [rabbitmq_web_mqtt, rabbitmq_web_stomp, rabbitmq_stream]
    additionalConfig: load_definitions = /etc/rabbitmq/definitions.json
    advancedConfig: "[{rabbit, [{channel_max, 100}]}]."
    envConfig: MAX_NUMBER_OF_PROCESSES=65536
    erlangInetConfig: '{host, {127,1,2,3}, ["other.test"]}.'
  override:
    statefulSet:
      spec:
        template:
          spec:
            volumes: [{name: definitions, configMap: {name: definitions}}]
            containers:
            - name: rabbitmq
              volumeMounts: [{name: definitions, mountPath: /etc/rabbitmq/definitions.json, subPath: all}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: definitions}
data:
  all: |
    {"vhosts": [{"name": "shop"}], "users": [{"name": "clerk", "password": "counter", "tags": []}],
     "permissions": [{"user": "clerk", "vhost": "shop", "configure": ".*", "read": ".*", "write": ".*"}]}
---
apiVersion: v1
kind: Secret
metadata: {name: cert}
data: {tls.key: %s}
stringData: {tls.crt: %q, ca.crt: %q}
`

func TestOneNodeWithTLSAndMountedFiles(t *testing.T) {
	r := newRig(t)
	ca, cert, key := certificates(t)
	manifest := func(paused, onlyTLS bool) string {
		return fmt.Sprintf(secured, paused, onlyTLS, base64.StdEncoding.EncodeToString(key), cert, ca)
	}
	// Given an authority, RabbitMQ wants a certificate of the client too. The server's will do.
	connect := func(address string) {
		t.Helper()
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			t.Fatal(err)
		}
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: serverName, Certificates: []tls.Certificate{pair}}
		config.RootCAs.AppendCertsFromPEM(ca)
		connection, err := amqp.DialTLS("amqps://clerk:counter@"+address+"/shop", config)
		if err != nil {
			t.Fatal(err)
		}
		connection.Close()
	}

	up := r.Up(r.write(manifest(false, true)))
	up.Says("metadata.namespace is ignored", "secret cert.tls.key: stored")
	r.awaitStatus("True     Success")
	first := r.Settled(app, 1)
	secure := []string{"distribution", "management-tls", "prometheus-tls", "mqtt-tls", "stomp-tls", "stream-tls", "web-mqtt-tls", "web-stomp-tls"}
	r.wantListeners(first, secure...)
	connect(first[0].Address)
	const configs = `{application:get_env(rabbit, channel_max, 0), erlang:system_info(process_limit), inet:getaddr("other.test", inet), inet:getaddr("mq-0.mq.internal", inet)}.`
	want := "{100,65536,{ok,{127,1,2,3}},{ok,{" + strings.ReplaceAll(up.IP, ".", ",") + "}}}"
	if got := strings.Join(strings.Fields(r.tool(0, "rabbitmqctl", "eval", configs)), ""); got != want {
		t.Errorf("the configs gave %s, want %s", got, want)
	}

	ca, cert, key = certificates(t)
	plan := r.Run("plan", "-f", r.write(manifest(true, false))).Says("secret cert.tls.key: would be stored", "namespace is ignored", "1 instance to restart")
	if shown := plan.String(); strings.Contains(shown, strings.Fields(string(key))[3]) || strings.Contains(shown, "BEGIN") {
		t.Errorf("a plan shows a secret: %s", shown)
	}

	// The label holds a change back. Without it the only node restarts, though it cannot keep a quorum.
	r.apply(manifest(true, false)).Exits(0)
	r.wantConditions("True True False Unknown")
	if held := r.Settled(app, 1); held[0].ID != first[0].ID {
		t.Errorf("under a pause, %+v turned into %+v", first, held)
	}
	r.apply(manifest(false, false)).Exits(0)
	second := r.Settled(app, 1)
	r.wantListeners(second, append(secure, "amqp-tls", "management", "prometheus", "mqtt", "stomp", "stream", "web-mqtt", "web-stomp")...)
	connect(fmt.Sprintf("%s:%d", up.IP, second[0].ExtraPorts["amqp-tls"]))
	r.apply(manifest(false, false)).Exits(0).Says("mq: unchanged", "secret cert.tls.key: unchanged")
}
